"""Plain text, with no model: languages, placeholders, words and sentences."""

Pair = tuple[str, str]  # a source and its translation
Span = tuple[int, int]  # a start and an end, in characters
