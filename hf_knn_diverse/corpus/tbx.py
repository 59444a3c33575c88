"""TBX term bases, in versions 2 and 3."""

from collections.abc import Iterator
from pathlib import Path

from hf_knn_diverse.corpus.entries import Entry, Request, Skipped
from hf_knn_diverse.corpus.languages import codes_to_read
from hf_knn_diverse.documents.markup import XML, Element, name_of, plain_text, stream_elements
from hf_knn_diverse.text.languages import normalize

_ENTRIES = ("termEntry", "conceptEntry")
_REJECTED = ("deprecated", "superseded", "forbidden", "notrecommended", "obsolete")


def read_tbx(path: Path, request: Request) -> Iterator[Entry]:
    """Each of a concept's source terms, with its preferred target. A read-only one is its own target."""
    available = {code for entry in stream_elements(path, *_ENTRIES) for code in _terms_by_language(entry)}
    codes = codes_to_read(request, available - {""}, path)
    for entry in stream_elements(path, *_ENTRIES):
        terms = _terms_by_language(entry)
        sources, targets = ([term for code in its for term in terms.get(code, ())] for its in codes)
        allowed = [term for term in targets if not _status(term).startswith(_REJECTED)]
        best = min(allowed, key=lambda term: not _status(term).startswith("preferred"), default=None)
        flags = entry.get("weblate-flags", "")
        if "forbidden" in flags or not sources or (best is None and "read-only" not in flags):
            yield Skipped.UNTRANSLATED
        else:
            yield from ((plain_text(x), plain_text(x if "read-only" in flags else best)) for x in sources)


def _terms_by_language(entry: Element) -> dict[str, list[Element]]:
    terms: dict[str, list[Element]] = {}
    for group in entry.iterchildren("{*}langSet", "{*}langSec"):
        code = normalize(group.get(XML + "lang") or group.get("lang", ""))
        terms.setdefault(code, []).extend(group.iter("{*}term"))
    return terms


def _status(term: Element) -> str:
    kinds = ("administrativeStatus", "normativeAuthorization", "usageStatus")
    notes = (each for each in term.getparent().iter("{*}*") if each.get("type", name_of(each)) in kinds)
    return next(((each.text or "").strip().lower().replace(" ", "") for each in notes), "")
