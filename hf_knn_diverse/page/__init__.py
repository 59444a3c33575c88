"""The HTML page that shows how candidates differ."""
