"""Qt Linguist's TS files."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from lxml import etree
from translate.lang.data import qt_plural_tags

from hf_knn_diverse.documents.drafts import ORIGIN, Accept, Filling, Outcome, draft, review_note
from hf_knn_diverse.documents.markup import Element
from hf_knn_diverse.documents.xml_editing import add_after, as_xml_text, parsed_xml, serialized
from hf_knn_diverse.results import Translation
from hf_knn_diverse.text.languages import check_declared, primary_language
from hf_knn_diverse.text.placeholders import placeholders_match
from hf_knn_diverse.text.source_text import entry_text


class Message(NamedTuple):
    element: Element
    source: str
    context: str
    forms: list[str]  # of its translation: one, or a plural's
    is_finished: bool

    @property
    def is_plural(self) -> bool:
        return self.element.get("numerus") == "yes"


def parse_ts(content: bytes, path: Path) -> Element:
    return parsed_xml(content, path, "TS", "a Qt Linguist file")


def messages_of(root: Element) -> Iterator[Message]:
    for element in root.iter("message"):
        target = element.find("translation")
        state = "unfinished" if target is None else target.get("type", "")
        if (source := element.findtext("source")) and state not in ("obsolete", "vanished"):
            holders = [] if target is None else target.findall("numerusform") or [target]
            forms = [each.findtext("lengthvariant") or each.text or "" for each in holders]
            names = element.getparent().findtext("name"), element.findtext("comment")
            yield Message(element, source, "\n".join(filter(None, names)), forms, not state)


def fill(content: bytes, filling: Filling) -> tuple[bytes, list[Outcome]]:
    """A filled message stays `unfinished`, which is Qt's mark for review."""
    root = parse_ts(content, filling.path)
    check_declared(root.get("sourcelanguage"), filling.source_lang, filling.path)
    check_declared(root.get("language"), filling.target_lang, filling.path)
    if filling.target_lang and not root.get("language"):
        root.set("language", filling.target_lang.replace("-", "_"))
    categories = qt_plural_tags.get(primary_language(root.get("language", "")), ("one", "other"))
    wanted = [
        each
        for each in messages_of(root)
        if not any(map(str.strip, each.forms)) or (filling.refill_fuzzy and not each.is_finished)
    ]
    drafts = draft(list(map(_request, wanted)), filling.translate)
    for message, made in zip(wanted, drafts, strict=True):
        if not made.error:
            _write(message, made, len(categories))
    places = (f"line {each.element.sourceline:,}" for each in wanted)
    return serialized(root, content), list(map(Outcome, places, drafts, strict=True))


def _request(message: Message) -> tuple[str, Accept]:
    text = entry_text(message.source, message.context, may_number_arguments=False)
    return text, lambda each: each.stored or placeholders_match(text, each.text)


def _write(message: Message, made: Translation, form_count: int) -> None:
    element, (text, *others) = message.element, map(as_xml_text, made.texts)
    if (target := element.find("translation")) is None:
        target = add_after(element[-1], "translation")
    target.clear(keep_tail=True)
    target.set("type", "unfinished")
    for holder in (
        [etree.SubElement(target, "numerusform") for _ in range(form_count)]
        if message.is_plural
        else [target]
    ):
        holder.text = text
    notes = [
        *(f"{ORIGIN}: {note}" for note in [review_note(made)] if note),
        *(f"Alternative: {each}" for each in others),
        *(f"Was: {each}" for each in message.forms if each.strip() and each != text),
    ]
    if notes:
        if (comment := element.find("translatorcomment")) is None:
            comment = add_after(target.getprevious(), "translatorcomment")
        own = (
            line
            for line in (comment.text or "").splitlines()
            if not line.startswith((ORIGIN, "Alternative:"))
        )
        comment.text = "\n".join([*own, *notes])
