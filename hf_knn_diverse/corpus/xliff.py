"""XLIFF files as corpora."""

from collections.abc import Iterator
from pathlib import Path

from hf_knn_diverse.corpus.entries import Entry, Request, Skipped
from hf_knn_diverse.corpus.languages import codes_to_read
from hf_knn_diverse.documents.markup import Element, plain_text, stream_elements
from hf_knn_diverse.documents.xliff.segments import UNITS, language_declaration, segments_of
from hf_knn_diverse.text.languages import normalize
from hf_knn_diverse.text.occurrences import AnnotatedPair


def read_xliff(path: Path, request: Request) -> Iterator[Entry]:
    # A first pass, since each `file` of XLIFF 1.2 has its own languages.
    available = {code for unit in stream_elements(path, *UNITS) for code in _languages(unit, request)}
    source_codes, target_codes = codes_to_read(request, available, path)
    for unit in stream_elements(path, *UNITS):
        original, translated = _languages(unit, request)
        forwards = original in source_codes and translated in target_codes
        backwards = original in target_codes and translated in source_codes
        for segment in segments_of(unit):
            source, target = plain_text(segment.source), plain_text(segment.target)
            if not (forwards or backwards):
                yield Skipped.OTHER_LANGUAGE
            elif not source.strip():
                yield Skipped.EMPTY
            elif not segment.translatable or (segment.locked and segment.untranslated):
                yield Skipped.LOCKED
            elif segment.untranslated:
                yield Skipped.UNTRANSLATED
            elif segment.awaits_review:
                yield Skipped.FUZZY
            else:
                yield AnnotatedPair.of_entry(
                    (source, target) if forwards else (target, source), segment.context
                )


def _languages(unit: Element, request: Request) -> tuple[str, str]:
    """A language that the file leaves out is taken to be the one asked for."""
    element, source, target = language_declaration(unit)
    original = element.get(source) or request.source_lang
    return normalize(original), normalize(element.get(target) or request.target_lang)
