"""Filling the untranslated entries of a PO or XLIFF file."""

import logging
from dataclasses import dataclass
from pathlib import Path

from hf_knn_diverse.documents.drafts import Translate
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.reading import PO_SUFFIXES, XLIFF_SUFFIXES, StrPath, format_suffix, open_bytes
from hf_knn_diverse.files.writing import open_output_bytes
from hf_knn_diverse.results import Translation

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FillReport:
    filled: int
    left: int  # no candidate was complete and kept the placeholders


def is_document(path: StrPath | None) -> bool:
    """Whether `fill_document` takes this file."""
    return format_suffix(path) in PO_SUFFIXES + XLIFF_SUFFIXES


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

    `translate` is called once, with every line to translate; inline codes reach it as tags such as `<x1/>`.
    A file that declares other languages than the given ones is refused. No `output_path` means stdout.
    """
    with open_output_bytes(output_path, overwrite) as output:
        content, outcomes = _fill(Path(input_path), translate, source_lang, target_lang)
        output.write(content)
    report = FillReport(filled=outcomes.count(True), left=outcomes.count(False))
    if outcomes:
        logger.info(
            "%s: filled %d untranslated entries and marked them for review.", input_path, report.filled
        )
    else:
        logger.info("%s has no untranslated entries.", input_path)
    if report.left:
        logger.warning(
            "%d stay untranslated: no candidate was complete and kept the placeholders.", report.left
        )
    return report


def untranslated_lines(
    path: StrPath, source_lang: str | None = None, target_lang: str | None = None
) -> list[str]:
    """The lines that `fill_document` would translate."""
    found: list[str] = []

    def collect(lines: list[str]) -> list[Translation]:
        found.extend(lines)
        return [Translation(line, []) for line in lines]

    _fill(Path(path), collect, source_lang, target_lang)
    return found


def _fill(
    path: Path, translate: Translate, source_lang: str | None, target_lang: str | None
) -> tuple[bytes, list[bool]]:
    if not is_document(path):
        raise UserError(f"{path} is neither PO nor XLIFF. Its name must end in .po, .pot or .xlf.")
    if format_suffix(path) in PO_SUFFIXES:
        from hf_knn_diverse.documents.po.filling import fill
    else:
        from hf_knn_diverse.documents.xliff.filling import fill

    with open_bytes(path) as file:
        return fill(file.read(), path, translate, source_lang, target_lang)
