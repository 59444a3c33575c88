"""Qt Linguist's TS files as corpora."""

from collections.abc import Iterator
from pathlib import Path

from hf_knn_diverse.corpus.entries import Entry, Request, Skipped
from hf_knn_diverse.corpus.languages import require_languages
from hf_knn_diverse.documents.qt import messages_of, parse_ts
from hf_knn_diverse.files.reading import open_bytes
from hf_knn_diverse.text.occurrences import AnnotatedPair


def read_ts(path: Path, request: Request) -> Iterator[Entry]:
    """A plural has one source, which goes with its last form."""
    with open_bytes(path) as file:
        root = parse_ts(file.read(), path)
    original = root.get("sourcelanguage") or "en"
    translated = root.get("language") or request.target_lang
    backwards = require_languages(request, {original, translated}, path) == (translated, original)
    for message in messages_of(root):
        if not any(map(str.strip, message.forms)):
            yield Skipped.UNTRANSLATED
        elif not message.is_finished:
            yield Skipped.FUZZY
        else:
            pair = message.source, message.forms[-1]
            yield AnnotatedPair.of_entry((pair[1], pair[0]) if backwards else pair, message.context)
