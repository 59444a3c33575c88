"""Android's string resources: strings, plurals and arrays."""

import copy
from collections.abc import Iterator, Sequence

from lxml import etree
from translate.storage.aresource import AndroidResourceUnit

from hf_knn_diverse.documents.drafts import Filling
from hf_knn_diverse.documents.markup import Element
from hf_knn_diverse.documents.resources.resource import Resource, Text
from hf_knn_diverse.documents.xml_editing import parsed_xml, serialized
from hf_knn_diverse.text.languages import plural_categories


def parse(content: bytes, filling: Filling) -> Resource:
    root = parsed_xml(content, filling.path, "resources", "Android's string resources, or as XLIFF")
    # `@string/name` and `?attr/name` refer to other resources.
    elements = [each for each in _texts_in(root) if not (each[1].text or "").lstrip().startswith(("@", "?"))]
    texts = [Text(key, _unit(each).get_xml_text_value(each), each.sourceline) for key, each in elements]

    def write(translations: Sequence[str | None]) -> bytes:
        for (_, element), text in zip(elements, translations, strict=True):
            if text is not None:
                _set_text(element, text)
        for plurals in root.iterchildren("plurals") if filling.target_lang else ():
            _add_categories(plurals, plural_categories(filling.target_lang or ""))
        return serialized(root, content)

    return Resource(texts, write)


def _texts_in(root: Element) -> Iterator[tuple[str, Element]]:
    for entry in root.iterchildren("string", "plurals", "string-array"):
        if entry.get("translatable") == "false":
            continue
        if entry.tag == "string":
            yield entry.get("name", "") + entry.get("product", ""), entry
        for number, item in enumerate(entry.iterchildren("item") if entry.tag != "string" else ()):
            yield f"{entry.get('name')}[{item.get('quantity', number)}]", item


def _unit(element: Element) -> AndroidResourceUnit:
    return AndroidResourceUnit(None, xmlelement=element)


def _set_text(element: Element, text: str) -> None:
    """The library copies the whole document for each text with markup, so it gets one of a single element."""
    mode, unit = _unit(element).target_markup_mode, _unit(etree.Element("string", nsmap=element.nsmap))
    unit.set_xml_text_value(text, unit.xmlelement, mode)
    element[:] = list(made := unit.xmlelement)
    is_cdata = mode == unit.TARGET_MARKUP_CDATA and "]]>" not in (made.text or "")
    element.text = etree.CDATA(made.text or "") if is_cdata else made.text


def _add_categories(plurals: Element, categories: list[str]) -> None:
    present = {item.get("quantity"): item for item in plurals.iterchildren("item")}
    for category in categories if "other" in present else ():
        if category not in present:
            item = copy.deepcopy(present["other"])
            item.set("quantity", category)
            item.tail = plurals.text
            present["other"].addprevious(item)
