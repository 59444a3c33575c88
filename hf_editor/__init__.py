"""EDITOR, a translation model that edits a draft."""
