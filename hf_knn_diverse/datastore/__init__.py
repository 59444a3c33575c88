"""The store: sentence pairs, and one searchable key for each target token."""
