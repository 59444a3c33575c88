"""A store's folder: its manifest, its shards, and changing them safely."""
