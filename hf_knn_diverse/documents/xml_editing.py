"""Changing an XML file, and leaving the rest of it as it was."""

import re
from pathlib import Path

from lxml import etree

from hf_knn_diverse.documents.drafts import CONTROL
from hf_knn_diverse.documents.markup import PARSER_OPTIONS, Element, name_of, xml_errors
from hf_knn_diverse.errors import UserError


def parsed_xml(content: bytes, path: Path, root_name: str, kind: str) -> Element:
    with xml_errors(path):
        root = etree.fromstring(content, etree.XMLParser(strip_cdata=False, **PARSER_OPTIONS))
    if name_of(root) != root_name:
        raise UserError(f"{path} holds <{name_of(root)}>, not <{root_name}>. Export it as {kind}.")
    return root


def as_xml_text(text: str) -> str:
    return CONTROL.sub(" ", text)


def add_after(sibling: Element, name: str) -> Element:
    """A new element, indented like its siblings."""
    element = sibling.makeelement(tag_beside(sibling, name))
    sibling.addnext(element)
    element.tail, sibling.tail = sibling.tail, sibling.getparent().text
    return element


def tag_beside(element: Element, name: str) -> str:
    return str(etree.QName(etree.QName(element).namespace, name))


def serialized(root: Element, original: bytes) -> bytes:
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
