"""Files in one language, whose translation is another file of the same structure."""
