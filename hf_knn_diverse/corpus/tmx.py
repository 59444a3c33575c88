"""TMX translation memories."""

from collections.abc import Iterator
from pathlib import Path

from hf_knn_diverse.corpus.entries import Entry, Request, Skipped
from hf_knn_diverse.corpus.languages import codes_to_read
from hf_knn_diverse.documents.markup import XML, Element, plain_text, stream_elements
from hf_knn_diverse.text.languages import normalize


def read_tmx(path: Path, request: Request) -> Iterator[Entry]:
    # A first pass, since only the whole file tells whether `en` has one meaning.
    available = {code for unit in stream_elements(path, "tu") for code, _ in _variants(unit)}
    source_codes, target_codes = codes_to_read(request, available - {""}, path)
    for unit in stream_elements(path, "tu"):
        variants = _variants(unit)
        sources, targets = _texts(variants, source_codes), _texts(variants, target_codes)
        if sources and targets:
            yield from ((sources[0], target) for target in targets)  # a unit may offer alternatives
        else:
            yield Skipped.OTHER_LANGUAGE if len(variants) > 1 else Skipped.UNTRANSLATED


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
