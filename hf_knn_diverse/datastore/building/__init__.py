"""Making, changing and upgrading a store."""
