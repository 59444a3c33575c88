"""The lexicon's entries, and their file."""

import json
from pathlib import Path
from typing import NamedTuple

LEXICON_FILE = "lexicon.json"
LEXICON_FORMAT_VERSION = 1


class LexiconEntry(NamedTuple):
    target: int
    correlation: float
    share: float  # of the source token's sentences that hold the target


Lexicon = dict[int, LexiconEntry]  # by source token


def write_lexicon(lexicon: Lexicon, path: Path) -> None:
    entries = [[source, *entry] for source, entry in lexicon.items()]
    path.write_text(json.dumps({"format_version": LEXICON_FORMAT_VERSION, "entries": entries}))


def read_lexicon(path: Path) -> Lexicon:
    """Raises `ValueError`, since transformers replaces the message of an `OSError`."""
    try:
        saved = json.loads(path.read_bytes())
        if saved["format_version"] <= LEXICON_FORMAT_VERSION:
            return {source: LexiconEntry(*entry) for source, *entry in saved["entries"]}
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged. Copy or download the model again.") from error
    raise ValueError(f"{path} has format {saved['format_version']}. Upgrade hf-knn-diverse.")
