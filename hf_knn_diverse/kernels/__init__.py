"""Numba loops and packed linear layers for CPUs."""
