"""Finding the stored pairs that support each token of a candidate."""
