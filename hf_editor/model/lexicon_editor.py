"""The lexicon's entries, and their file."""

import json
from pathlib import Path
from typing import NamedTuple

LEXICON_FILE = "lexicon.json"
LEXICON_FORMAT_VERSION = 2


class LexiconEntry(NamedTuple):
    target: int
    correlation: float
    share: float  # of the source token's sentences that hold the target


Lexicon = dict[int, LexiconEntry]  # by source token


def write_lexicon(lexicon: Lexicon, dictionary: dict[str, str], path: Path) -> None:
    entries = [[source, *entry] for source, entry in lexicon.items()]
    saved = {"format_version": LEXICON_FORMAT_VERSION, "entries": entries, "dictionary": dictionary}
    path.write_text(json.dumps(saved))


def read_lexicon(path: Path) -> tuple[Lexicon, dict[str, str]]:
    """Raises `ValueError`, since transformers replaces the message of an `OSError`."""
    try:
        saved = json.loads(path.read_bytes())
        if saved["format_version"] <= LEXICON_FORMAT_VERSION:
            lexicon = {source: LexiconEntry(*entry) for source, *entry in saved["entries"]}
            return lexicon, dict(saved.get("dictionary", {}))
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged. Copy or download the model again.") from error
    raise ValueError(f"{path} has format {saved['format_version']}. Upgrade hf-knn-diverse.")
