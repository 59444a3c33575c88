"""TMX translation memories."""

import re
from collections.abc import Iterator
from pathlib import Path

from hf_knn_diverse.corpus.entries import Entry, Request, Skipped
from hf_knn_diverse.corpus.languages import codes_to_read
from hf_knn_diverse.documents.markup import XML, Element, plain_text, stream_elements
from hf_knn_diverse.text.languages import normalize
from hf_knn_diverse.text.occurrences import AnnotatedPair, Occurrence


def read_tmx(path: Path, request: Request) -> Iterator[Entry]:
    # A first pass, since only the whole file tells whether `en` has one meaning.
    available = {code for unit in stream_elements(path, "tu") for code, _ in _variants(unit)}
    source_codes, target_codes = codes_to_read(request, available - {""}, path)
    for unit in stream_elements(path, "tu"):
        variants = _variants(unit)
        sources, targets = _texts(variants, source_codes), _texts(variants, target_codes)
        if sources and targets:
            occurrence = Occurrence(date=_date(unit))
            # A unit may offer alternatives.
            yield from (AnnotatedPair((sources[0], target), [occurrence]) for target in targets)
        else:
            yield Skipped.OTHER_LANGUAGE if len(variants) > 1 else Skipped.UNTRANSLATED


def _date(unit: Element) -> str:
    """When the unit or one of its variants last changed, in digits that sort by time."""
    dates = (
        each.get("changedate") or each.get("creationdate") or ""
        for each in (unit, *unit.iterchildren("{*}tuv"))
    )
    return max(re.sub("[-:]", "", date) for date in dates)


def _texts(variants: list[tuple[str, Element | None]], codes: list[str]) -> list[str]:
    """The texts in the first of these languages that the unit has."""
    for wanted in codes:
        if texts := [plain_text(segment) for code, segment in variants if code == wanted]:
            return texts
    return []


def _variants(unit: Element) -> list[tuple[str, Element | None]]:
    """Each variant's language and segment. TMX 1.1 says `lang` for `xml:lang`."""
    return [
        (normalize(variant.get(XML + "lang") or variant.get("lang", "")), variant.find("{*}seg"))
        for variant in unit.iterchildren("{*}tuv")
    ]
