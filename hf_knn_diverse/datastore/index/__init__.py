"""Finding the keys that are nearest to a query."""
