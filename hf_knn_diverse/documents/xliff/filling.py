"""Filling an XLIFF file."""

import copy
from pathlib import Path

from lxml import etree

from hf_knn_diverse.documents.drafts import ORIGIN, Accept, Filling, Outcome, draft, percent, review_note
from hf_knn_diverse.documents.markup import XML, Element, name_of, plain_text
from hf_knn_diverse.documents.xliff.inline_codes import TaggedText, phrase_tags_are_nested
from hf_knn_diverse.documents.xliff.segments import (
    MEMOQ,
    PHRASE,
    UNITS,
    Segment,
    language_declaration,
    marked_segments,
    segments_of,
)
from hf_knn_diverse.documents.xml_editing import add_after, as_xml_text, parsed_xml, serialized, tag_beside
from hf_knn_diverse.results import Candidate, Translation
from hf_knn_diverse.text.languages import check_declared
from hf_knn_diverse.text.placeholders import placeholders_match
from hf_knn_diverse.text.source_text import entry_text

_QUALIFIERS = {"exact": "exact-match", "near": "fuzzy-match", "new": "mt-suggestion"}
_UNCONFIRMED = {"approved": "no", PHRASE + "confirmed": "0", MEMOQ + "status": "MachineTranslated"}


def fill(content: bytes, filling: Filling) -> tuple[bytes, list[Outcome]]:
    """The new file, and what became of each untranslated segment."""
    root, segments = parsed_xml(content, filling.path, "xliff", "XLIFF 1.2 or 2"), []
    for unit in root.iter(*(f"{{*}}{name}" for name in UNITS)):
        if wanted := [each for each in segments_of(unit) if _needs_translation(each, filling.refill_fuzzy)]:
            _declare_languages(unit, filling.source_lang, filling.target_lang, filling.path)
            segments += wanted

    sources = [TaggedText(segment.source) for segment in segments]
    drafts = draft(list(map(_request, segments, sources, strict=True)), filling.translate)
    outcomes = []
    for segment, source, made in zip(segments, sources, drafts, strict=True):
        outcomes.append(Outcome(f"line {segment.source.sourceline:,} (id {segment.unit.get('id')})", made))
        if not made.error:
            (_fill_version_2 if name_of(segment.unit) == "unit" else _fill_version_1)(segment, source, made)
    return serialized(root, content), outcomes


def _request(segment: Segment, source: TaggedText) -> tuple[str, Accept]:
    def accept(candidate: Candidate) -> bool:
        is_nested = phrase_tags_are_nested(candidate.text) or not phrase_tags_are_nested(source.text)
        return is_nested and placeholders_match(source.text, candidate.text)

    return entry_text(source.text, segment.context), accept


def _needs_translation(segment: Segment, refill_fuzzy: bool) -> bool:
    is_open = segment.translatable and not segment.locked
    is_wanted = segment.untranslated or (refill_fuzzy and segment.is_unedited_match)
    return is_open and is_wanted and bool(plain_text(segment.source).strip())


def _declare_languages(unit: Element, source_lang: str | None, target_lang: str | None, path: Path) -> None:
    element, source, target = language_declaration(unit)
    check_declared(element.get(source), source_lang, path)
    check_declared(element.get(target), target_lang, path)
    if target_lang and not element.get(target):
        element.set(target, target_lang.replace("_", "-"))


def _fill_version_1(segment: Segment, source: TaggedText, made: Translation) -> None:
    unit, texts, mid = segment.unit, made.texts, segment.source.get("mid")
    earlier = None if segment.untranslated else plain_text(segment.target)
    for each in unit.findall("{*}alt-trans") + unit.findall("{*}note"):
        if ORIGIN in (each.get("origin"), each.get("from")) and each.get("mid") == mid:
            unit.remove(each)
    target = _target_in(unit)
    # The state covers a whole unit, so Trados's status for each segment is preferred where others are done.
    if segment.trados is None or not plain_text(target).strip():
        target.set("state", "needs-review-translation")
        target.set("state-qualifier", _QUALIFIERS[made.kind])
    if segment.trados is not None:
        segment.trados.attrib.update({"conf": "Draft", "origin": "mt", "origin-system": ORIGIN})
    unit.attrib.update({name: value for name, value in _UNCONFIRMED.items() if name in unit.attrib})
    is_marked = name_of(segment.source) == "mrk"
    source.write(texts[0], _mark_in(target, segment) if is_marked else target)

    last = next(unit.iterchildren("{*}target", "{*}alt-trans", "{*}note", reversed=True))
    if note := review_note(made):
        last = add_after(last, "note")
        last.text = f"Segment {mid}: {note}" if mid else note
        last.set("from", ORIGIN)

    def alternative(**attributes: str) -> Element:
        nonlocal last
        last = add_after(last, "alt-trans")
        last.attrib.update({"origin": ORIGIN} | attributes | ({"mid": mid} if mid else {}))
        return last

    for text in texts[1:]:
        source.write(text, etree.SubElement(alternative(), target.tag))
    if made.match and made.kind == "near":
        match = alternative(**{"match-quality": str(percent(made.match))})
        for name, text in (("source", made.match.source), ("target", made.match.target)):
            etree.SubElement(match, tag_beside(unit, name)).text = as_xml_text(text)
    if earlier:
        etree.SubElement(
            alternative(origin="earlier", alttranstype="previous-version"), target.tag
        ).text = earlier


def _fill_version_2(segment: Segment, source: TaggedText, made: Translation) -> None:
    parent, texts = segment.source.getparent(), made.texts
    source.write(texts[0], _target_in(parent))
    parent.attrib.update({"state": "initial", "subState": f"{ORIGIN}:needs-review"})
    notes = [("review", note) for note in [review_note(made)] if note]
    if made.match and made.kind == "near":
        notes.append(("match", as_xml_text(f"{made.match.source} → {made.match.target}")))
    for category, text in [*notes, *(("alternative", source.without_tags(text)) for text in texts[1:])]:
        etree.SubElement(_notes_in(segment.unit), tag_beside(parent, "note"), category=category).text = text


def _target_in(parent: Element) -> Element:
    if (target := parent.find("{*}target")) is not None:
        return target
    source = next(parent.iterchildren("{*}source", "{*}seg-source", reversed=True))
    target = add_after(source, "target")
    if space := source.get(XML + "space"):
        target.set(XML + "space", space)
    return target


def _mark_in(target: Element, segment: Segment) -> Element:
    """The target's `mrk` for a segment. A target without any gets the frame of the `seg-source`."""
    if segment.target is not None:
        return segment.target
    frame = segment.unit.find("{*}seg-source")
    if not marked_segments(target):
        target.text, target[:] = frame.text, [copy.deepcopy(child) for child in frame]
        for mark in marked_segments(target).values():
            mark.text, mark[:] = None, []
    mid = next(mid for mid, mark in marked_segments(frame).items() if mark is segment.source)
    mark = marked_segments(target).get(mid)
    return etree.SubElement(target, segment.source.tag, segment.source.attrib) if mark is None else mark


def _notes_in(unit: Element) -> Element:
    if (notes := unit.find("{*}notes")) is None:
        notes = unit.makeelement(tag_beside(unit, "notes"))
        next(unit.iterchildren("{*}originalData", "{*}segment", "{*}ignorable")).addprevious(notes)
        notes.tail = unit.text
    return notes
