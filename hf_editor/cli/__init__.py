"""The `hf-editor` command: argument parsing and printing only."""
