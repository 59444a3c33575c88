"""Translating a file in its own format: a bilingual one is filled, and any other is rewritten."""

import json
import logging
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from hf_knn_diverse.documents.drafts import Filling, Outcome, Translate
from hf_knn_diverse.documents.resources.formats import PARSERS
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.kinds import PO_SUFFIXES, XLIFF_SUFFIXES, StrPath, format_suffix
from hf_knn_diverse.files.limits import MAX_DOCUMENT_BYTES
from hf_knn_diverse.files.reading import ENCODING, open_bytes, read_raw_lines
from hf_knn_diverse.files.writing import open_output_bytes
from hf_knn_diverse.results import Translation
from hf_knn_diverse.text.languages import same_language

logger = logging.getLogger(__name__)

# Named, not imported, so that only the format in use loads its library.
_BILINGUAL = {
    **dict.fromkeys(PO_SUFFIXES, "po.filling:fill"),
    **dict.fromkeys(XLIFF_SUFFIXES, "xliff.filling:fill"),
    ".ts": "qt:fill",
}


@dataclass(frozen=True)
class FillReport:
    filled: int
    left: int
    outcomes: Sequence[Outcome] = field(default=(), compare=False, repr=False)

    @property
    def failures(self) -> list[str]:
        """The place and the cause of each entry that is left."""
        return [f"{place} {each.error}" for place, each in self.outcomes if each.error]


def is_bilingual(path: StrPath | None) -> bool:
    return format_suffix(path) in _BILINGUAL


def is_resource(path: StrPath | None, languages: Sequence[str] = ()) -> bool:
    """Whether it holds one language. A `.json` may be JSON Lines instead, of sources or of `languages`."""
    if path is None or format_suffix(path) != ".json" or not Path(path).is_file():
        return format_suffix(path) in PARSERS
    lines = filter(str.strip, read_raw_lines(path))
    try:
        record = json.loads(next(lines, ""))
    except ValueError, RecursionError:
        return True
    if next(lines, None) or not isinstance(record, dict):
        return False
    fields = inner if isinstance(inner := record.get("translation"), dict) else record
    names = [name for name, value in fields.items() if not isinstance(value, dict)]
    return not any(name == "source" or any(same_language(name, x) for x in languages) for name in names)


def is_document(path: StrPath | None) -> bool:
    """Whether `fill_document` takes this file."""
    return is_bilingual(path) or is_resource(path)


def fill_document(
    input_path: StrPath,
    output_path: StrPath | None,
    translate: Translate,
    *,
    source_lang: str | None = None,
    target_lang: str | None = None,
    overwrite: bool = False,
    refill_fuzzy: bool = False,
    encoding: str = ENCODING,
) -> FillReport:
    """Write a copy whose untranslated entries hold the best candidate, marked for review where that can be.

    `translate` is called once, with every entry whole; inline codes reach it as tags such as `<x1/>`.
    A file that declares other languages than the given ones is refused. No `output_path` means stdout.
    """
    if not is_document(input_path):
        suffixes = ", ".join([*_BILINGUAL, *PARSERS])
        raise UserError(f"{input_path} is in no format that can be filled. Its name must end in {suffixes}.")
    filling = Filling(Path(input_path), translate, source_lang, target_lang, refill_fuzzy, encoding)
    report = write_filled(filling, output_path, overwrite)
    log_filled(input_path, report.filled, report.left)
    return report


def write_filled(filling: Filling, output: StrPath | None, overwrite: bool) -> FillReport:
    is_in_place = output is not None and Path(output).exists() and Path(output).samefile(filling.path)
    if is_in_place and not is_bilingual(filling.path):
        raise UserError(f"{output} holds the source texts, which would be lost. Choose another output.")
    with open_output_bytes(output, overwrite) as file:
        content, outcomes = _fill(filling)
        file.write(content)
    left = sum(bool(each.error) for _, each in outcomes)
    return FillReport(len(outcomes) - left, left, outcomes)


def log_filled(where: StrPath, filled: int, left: int) -> None:
    if filled or left:
        rest = f" {left:,} stay untranslated." if left else ""
        logger.info("%s: filled %s entries, which need review.%s", where, f"{filled:,}", rest)
    else:
        logger.info("%s has no untranslated entries.", where)


def untranslated_entries(filling: Filling) -> list[str]:
    """The texts that its `translate` would be given."""
    found: list[str] = []

    def collect(texts: list[str]) -> list[Translation]:
        found.extend(texts)
        return [Translation(text, []) for text in texts]

    _fill(replace(filling, translate=collect))
    return found


def _fill(filling: Filling) -> tuple[bytes, list[Outcome]]:
    name = _BILINGUAL.get(format_suffix(filling.path), "resources.formats:fill")
    with open_bytes(filling.path) as file:
        content = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise UserError(f"{filling.path} is over the limit of {MAX_DOCUMENT_BYTES >> 20} MiB. Split it up.")
    return pkgutil.resolve_name(f"{__package__}.{name}")(content, filling)
