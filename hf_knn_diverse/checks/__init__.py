"""Signs that a translation does not say what its source says."""
