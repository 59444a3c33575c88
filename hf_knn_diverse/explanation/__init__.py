"""Showing how candidates differ and what supports them."""
