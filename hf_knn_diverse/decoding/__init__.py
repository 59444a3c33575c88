"""Searching for translations, one model step at a time."""
