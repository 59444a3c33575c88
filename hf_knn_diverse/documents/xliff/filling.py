"""Filling an XLIFF file."""

import copy
import re
from pathlib import Path

from lxml import etree

from hf_knn_diverse.documents.drafts import Accept, Outcome, Translate, draft
from hf_knn_diverse.documents.markup import PARSER_OPTIONS, XML, Element, name_of, plain_text, xml_errors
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
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.results import Candidate
from hf_knn_diverse.text.languages import check_declared
from hf_knn_diverse.text.placeholders import placeholders_match
from hf_knn_diverse.text.source_text import entry_text

ORIGIN = "knn-diverse"
_UNCONFIRMED = {"approved": "no", PHRASE + "confirmed": "0", MEMOQ + "status": "MachineTranslated"}


def fill(
    content: bytes, path: Path, translate: Translate, source_lang: str | None, target_lang: str | None
) -> tuple[bytes, list[Outcome]]:
    """The new file, and what became of each untranslated segment."""
    with xml_errors(path):
        root = etree.fromstring(content, etree.XMLParser(strip_cdata=False, **PARSER_OPTIONS))
    if name_of(root) != "xliff":
        raise UserError(f"{path} holds <{name_of(root)}>, not <xliff>. Export it as XLIFF 1.2 or 2.")
    segments = []
    for unit in root.iter(*(f"{{*}}{name}" for name in UNITS)):
        if wanted := [segment for segment in segments_of(unit) if _needs_translation(segment)]:
            _declare_languages(unit, source_lang, target_lang, path)
            segments += wanted

    sources = [TaggedText(segment.source) for segment in segments]
    drafts = draft(list(map(_request, segments, sources)), translate)
    outcomes = []
    for segment, source, (texts, error) in zip(segments, sources, drafts, strict=True):
        outcomes.append(Outcome(f"line {segment.source.sourceline:,} (id {segment.unit.get('id')})", error))
        if texts:
            (_fill_version_2 if name_of(segment.unit) == "unit" else _fill_version_1)(segment, source, texts)
    return _serialize(root, content), outcomes


def _request(segment: Segment, source: TaggedText) -> tuple[str, Accept]:
    def accept(candidate: Candidate) -> bool:
        is_nested = phrase_tags_are_nested(candidate.text) or not phrase_tags_are_nested(source.text)
        return is_nested and placeholders_match(source.text, candidate.text)

    return entry_text(source.text, segment.context), accept


def _needs_translation(segment: Segment) -> bool:
    is_open = segment.translatable and not segment.locked
    return is_open and segment.untranslated and bool(plain_text(segment.source).strip())


def _declare_languages(unit: Element, source_lang: str | None, target_lang: str | None, path: Path) -> None:
    element, source, target = language_declaration(unit)
    check_declared(element.get(source), source_lang, path)
    check_declared(element.get(target), target_lang, path)
    if target_lang and not element.get(target):
        element.set(target, target_lang.replace("_", "-"))


def _fill_version_1(segment: Segment, source: TaggedText, texts: list[str]) -> None:
    unit = segment.unit
    target = _target_in(unit)
    # The state covers a whole unit, so Trados's status for each segment is preferred where others are done.
    if segment.trados is None or not plain_text(target).strip():
        target.set("state", "needs-review-translation")
        target.set("state-qualifier", "mt-suggestion")
    if segment.trados is not None:
        segment.trados.attrib.update({"conf": "Draft", "origin": "mt", "origin-system": ORIGIN})
    unit.attrib.update({name: value for name, value in _UNCONFIRMED.items() if name in unit.attrib})
    is_marked = name_of(segment.source) == "mrk"
    source.write(texts[0], _mark_in(target, segment) if is_marked else target)

    last = next(unit.iterchildren("{*}target", "{*}alt-trans", "{*}note", reversed=True))
    for text in texts[1:]:
        last = _add_after(last, "alt-trans")
        last.set("origin", ORIGIN)
        if mid := segment.source.get("mid"):
            last.set("mid", mid)
        source.write(text, etree.SubElement(last, target.tag))


def _fill_version_2(segment: Segment, source: TaggedText, texts: list[str]) -> None:
    parent = segment.source.getparent()
    source.write(texts[0], _target_in(parent))
    parent.attrib.update({"state": "initial", "subState": f"{ORIGIN}:needs-review"})
    for text in texts[1:]:
        note = etree.SubElement(_notes_in(segment.unit), _tag_beside(parent, "note"), category="alternative")
        note.text = source.without_tags(text)


def _target_in(parent: Element) -> Element:
    if (target := parent.find("{*}target")) is not None:
        return target
    source = next(parent.iterchildren("{*}source", "{*}seg-source", reversed=True))
    target = _add_after(source, "target")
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
        notes = unit.makeelement(_tag_beside(unit, "notes"))
        next(unit.iterchildren("{*}originalData", "{*}segment", "{*}ignorable")).addprevious(notes)
        notes.tail = unit.text
    return notes


def _add_after(sibling: Element, name: str) -> Element:
    """A new element, indented like its siblings."""
    element = sibling.makeelement(_tag_beside(sibling, name))
    sibling.addnext(element)
    element.tail, sibling.tail = sibling.tail, sibling.getparent().text
    return element


def _tag_beside(element: Element, name: str) -> str:
    return str(etree.QName(etree.QName(element).namespace, name))


def _serialize(root: Element, original: bytes) -> bytes:
    """The document with its original encoding, byte-order mark, declaration and line endings."""
    marked = (
        name for name in ("utf-8", "utf-16-le", "utf-16-be") if original.startswith("\ufeff".encode(name))
    )
    encoding = next(marked, root.getroottree().docinfo.encoding)
    before = original.decode(encoding)
    declaration = re.match(r"\ufeff?(?:<\?xml\s.*?\?>)?\s*", before, re.DOTALL)
    assert declaration
    body = etree.tostring(root.getroottree(), encoding="unicode")
    if "\r\n" in before:
        body = body.replace("\n", "\r\n")
    return (declaration[0] + body + before[len(before.rstrip()) :]).encode(encoding, "xmlcharrefreplace")
