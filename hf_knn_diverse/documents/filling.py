"""Filling the untranslated entries of a PO or XLIFF file."""

import logging
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hf_knn_diverse.documents.drafts import Outcome, Translate
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.kinds import PO_SUFFIXES, XLIFF_SUFFIXES, StrPath, format_suffix
from hf_knn_diverse.files.reading import open_bytes
from hf_knn_diverse.files.writing import open_output_bytes
from hf_knn_diverse.results import Translation

logger = logging.getLogger(__name__)

# Named, not imported, so that only the format in use loads its library.
_FILLERS = dict.fromkeys(PO_SUFFIXES, "po.filling:fill") | dict.fromkeys(XLIFF_SUFFIXES, "xliff.filling:fill")


@dataclass(frozen=True)
class FillReport:
    filled: int
    left: int
    failures: Sequence[str] = field(default=(), compare=False)  # the place and the cause of each that is left


def is_document(path: StrPath | None) -> bool:
    """Whether `fill_document` takes this file."""
    return format_suffix(path) in _FILLERS


def fill_document(
    input_path: StrPath,
    output_path: StrPath | None,
    translate: Translate,
    *,
    source_lang: str | None = None,
    target_lang: str | None = None,
    overwrite: bool = False,
) -> FillReport:
    """Write a copy whose untranslated entries hold the best candidate, marked for review, and list the rest.

    `translate` is called once, with every entry whole; inline codes reach it as tags such as `<x1/>`.
    A file that declares other languages than the given ones is refused. No `output_path` means stdout.
    """
    with open_output_bytes(output_path, overwrite) as output:
        content, outcomes = _fill(Path(input_path), translate, source_lang, target_lang)
        output.write(content)
    failures = [f"{each.place} {each.error}" for each in outcomes if each.error]
    report = FillReport(len(outcomes) - len(failures), len(failures), failures)
    if outcomes:
        left = f" {report.left:,} stay untranslated." if failures else ""
        logger.info(
            "%s: filled %s entries and marked them for review.%s", input_path, f"{report.filled:,}", left
        )
    else:
        logger.info("%s has no untranslated entries.", input_path)
    return report


def untranslated_entries(
    path: StrPath, source_lang: str | None = None, target_lang: str | None = None
) -> list[str]:
    """The texts that `fill_document` would translate."""
    found: list[str] = []

    def collect(texts: list[str]) -> list[Translation]:
        found.extend(texts)
        return [Translation(text, []) for text in texts]

    _fill(Path(path), collect, source_lang, target_lang)
    return found


def _fill(
    path: Path, translate: Translate, source_lang: str | None, target_lang: str | None
) -> tuple[bytes, list[Outcome]]:
    if not is_document(path):
        raise UserError(f"{path} is neither PO nor XLIFF. Its name must end in .po, .pot or .xlf.")
    fill = pkgutil.resolve_name(f"{__package__}.{_FILLERS[format_suffix(path)]}")
    with open_bytes(path) as file:
        return fill(file.read(), path, translate, source_lang, target_lang)
