"""Plain text, with no model: sentences, their alignment, and checks of a translation against its source."""
