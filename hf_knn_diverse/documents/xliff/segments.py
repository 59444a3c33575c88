"""The segments of XLIFF 1.2, with the statuses of Trados, Phrase and memoQ, and of XLIFF 2."""

from collections.abc import Iterator
from dataclasses import dataclass

from hf_knn_diverse.documents.markup import Element, name_of, plain_text

UNITS = ("trans-unit", "unit")  # of versions 1.2 and 2
_NEW_STATES = {"new", "needs-translation", "initial"}
_DONE_STATES = {"final", "signed-off"}
PHRASE, MEMOQ = "{http://www.memsource.com/mxlf/2.0}", "{MQXliff}"
_MEMOQ_CONFIRMED = {"ManuallyConfirmed", "Reviewer1Confirmed", "Reviewer2Confirmed", "Proofread"}
_TRADOS_DRAFTS = {"Draft", "RejectedTranslation", "RejectedSignOff"}


@dataclass(frozen=True)
class Segment:
    unit: Element
    source: Element  # a `source`, or a `mrk` in a `seg-source`
    target: Element | None
    state: str
    trados: Element | None = None  # its `sdl:seg`

    @property
    def translatable(self) -> bool:
        """The nearest `translate` attribute decides."""
        flags = (each.get("translate") for each in (self.source, *self.source.iterancestors()))
        return next(filter(None, flags), "yes") != "no"

    @property
    def locked(self) -> bool:
        flags = [self.unit.get(PHRASE + "locked"), self.unit.get(MEMOQ + "locked")]
        flags.append(None if self.trados is None else self.trados.get("locked"))
        return not {"true", "1", "locked"}.isdisjoint(flags)

    @property
    def context(self) -> str:
        """The resource's name, such as a program's key for the string."""
        return self.unit.get("resname") or self.unit.get("name") or ""

    @property
    def untranslated(self) -> bool:
        """No text, or the copy of the source that tools put into a new target."""
        text = plain_text(self.target).strip()
        is_new = self.state in _NEW_STATES or self.locked or self._is_unconfirmed
        return not text or (is_new and text == plain_text(self.source).strip())

    @property
    def is_unedited_match(self) -> bool:
        """What XLIFF 1.2 has for gettext's `fuzzy`."""
        qualifier = "" if self.target is None else self.target.get("state-qualifier")
        is_open = self.state in ("needs-translation", "needs-adaptation", "needs-l10n")
        return self.unit.get("approved") != "yes" and (
            is_open or (qualifier == "fuzzy-match" and self.awaits_review)
        )

    @property
    def awaits_review(self) -> bool:
        if self.trados is not None and self.trados.get("conf"):
            return self.trados.get("conf") in _TRADOS_DRAFTS
        is_unapproved = self.unit.get("approved") == "no" and self.state not in _DONE_STATES
        return (
            self.state in _NEW_STATES
            or self.state.startswith("needs-")
            or is_unapproved
            or self._is_unconfirmed
        )

    @property
    def _is_unconfirmed(self) -> bool:
        status = self.unit.get(MEMOQ + "status")
        return self.unit.get(PHRASE + "confirmed") in ("0", "false") or bool(
            status and status not in _MEMOQ_CONFIRMED
        )


def language_declaration(unit: Element) -> tuple[Element, str, str]:
    """The element that names a unit's languages, and its attributes for the source and the target."""
    if name_of(unit) == "unit":
        return unit.getroottree().getroot(), "srcLang", "trgLang"
    return next(unit.iterancestors("{*}file"), unit), "source-language", "target-language"


def segments_of(unit: Element) -> Iterator[Segment]:
    if name_of(unit) == "unit":
        for segment in unit.iterchildren("{*}segment"):
            if (source := segment.find("{*}source")) is not None:
                yield Segment(unit, source, segment.find("{*}target"), segment.get("state", ""))
        return
    target = unit.find("{*}target")
    state = "" if target is None else target.get("state", "")
    sources, targets = marked_segments(unit.find("{*}seg-source")), marked_segments(target)
    if sources and (targets or not plain_text(target).strip()):
        trados = {seg.get("id"): seg for seg in unit.iterfind("{*}seg-defs/{*}seg")}
        for mid, source in sources.items():
            # A segment that was split in Trados has the id "1 a" and the mid "1_x0020_a".
            yield Segment(unit, source, targets.get(mid), state, trados.get(mid.replace("_x0020_", " ")))
    elif (source := unit.find("{*}source")) is not None:
        yield Segment(unit, source, target, state)


def marked_segments(parent: Element | None) -> dict[str, Element]:
    marks = [] if parent is None else parent.iterfind(".//{*}mrk[@mtype='seg']")
    return {mark.get("mid", str(index)): mark for index, mark in enumerate(marks)}
