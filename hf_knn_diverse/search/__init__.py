"""Searching for translations. The model and the store are seen only through `protocols`."""
