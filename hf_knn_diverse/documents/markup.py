"""Parsing XML safely, and the text among the inline codes of TMX and XLIFF."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from lxml import etree

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.reading import open_bytes

type Element = etree._Element
XML = "{http://www.w3.org/XML/1998/namespace}"

# Nothing outside the file is read, and libxml2 bounds the growth of the file's own entities.
# Trados embeds the original document as one huge text node.
PARSER_OPTIONS = {"resolve_entities": "internal", "no_network": True, "load_dtd": False, "huge_tree": True}

_UTF_16 = {b"\xff\xfe": "utf-16-le", b"<\0": "utf-16-le", b"\xfe\xff": "utf-16-be", b"\0<": "utf-16-be"}
_REFERENCE = re.compile(r"&#(?:x0{0,3}(?P<hex>1?[0-9a-fA-F])|0{0,3}(?P<decimal>[0-9]{1,2}));")
_LONGEST_REFERENCE = 9
_IN_WORD = {0x0B: " ", 0x0C: " ", 0x1E: "-"}  # Word's line break, page break and non-breaking hyphen
_WRAPPERS = {"hi", "g", "pc", "mrk"}  # these hold text; any other inline element holds formatting
_BREAK = re.compile(r"\b(br|lb|tab|linebreak|softreturn)\b", re.IGNORECASE)
_INDENTED_LINE_BREAK = re.compile(r"\n[ \t]\s*")


@contextmanager
def xml_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except etree.XMLSyntaxError as error:
        raise UserError(
            f"{path} is not well-formed XML: {' '.join(error.msg.split())}. Correct that place or the "
            "declared encoding, or export the file again. Outside entities are never read."
        ) from error


class _WithoutControls:
    """A file without the references to control characters that Trados writes, though XML forbids them."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._held, self._codec = file, "", ""

    def read(self, size: int) -> bytes:
        block = self._file.read(max(size + size % 2, 64))
        # Latin-1 keeps any other bytes as they are.
        self._codec = self._codec or _UTF_16.get(block[:2], "latin-1")
        text = self._held + block.decode(self._codec, "surrogatepass" if len(block) % 2 == 0 else "replace")
        cut = text.rfind("&", -_LONGEST_REFERENCE) if block else -1
        text, self._held = (text[:cut], text[cut:]) if cut > 0 else (text, "")
        return _REFERENCE.sub(_allowed, text).encode(self._codec, "surrogatepass")


def _allowed(reference: re.Match[str]) -> str:
    code = int(reference["hex"], 16) if reference["hex"] else int(reference["decimal"])
    return reference[0] if code >= 32 or chr(code) in "\t\n\r" else _IN_WORD.get(code, "")


def stream_elements(path: Path, *names: str) -> Iterator[Element]:
    """The elements with these names. Each is emptied after use, so that memory stays flat."""
    tags = [f"{{*}}{name}" for name in names]
    with open_bytes(path) as file, xml_errors(path):
        for _, element in etree.iterparse(_WithoutControls(file), tag=tags, **PARSER_OPTIONS):
            yield element
            element.clear()
            for done in (element, *element.iterancestors()):
                while done.getparent() is not None and done.getprevious() is not None:
                    del done.getparent()[0]


def name_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def holds_text(element: Element) -> bool:
    return name_of(element) in _WRAPPERS and element.get("mtype") != "x-sdl-deleted"  # a tracked change


def is_protected(element: Element) -> bool:
    return element.get("translate") == "no" or element.get("mtype") == "protected"


def walk(segment: Element, protect: bool = False) -> Iterator[str | tuple[str, Element]]:
    """A segment's texts, and its inline elements as ("start" or "end", wrapper) and ("code", element).

    With `protect`, a wrapper whose text must not be translated counts as a code.
    """
    preserve = next(
        filter(None, (each.get(XML + "space") for each in (segment, *segment.iterancestors()))), ""
    )

    def text(raw: str | None) -> str:
        """A line break before an indent is the file's layout, not the segment's."""
        return raw or "" if preserve == "preserve" else _INDENTED_LINE_BREAK.sub(" ", raw or "")

    yield text(segment.text)
    stack = [(segment, iter(segment))]
    while stack:
        element = next(stack[-1][1], None)
        if element is None:
            element, _ = stack.pop()
            if stack:
                yield from (("end", element), text(element.tail))
        elif holds_text(element) and not (protect and is_protected(element)):
            stack.append((element, iter(element)))
            yield from (("start", element), text(element.text))
        else:
            yield from (("code", element), text(element.tail))


def plain_text(segment: Element | None) -> str:
    """A segment without its inline codes. Taking one out neither joins two lines nor doubles a space."""
    if segment is None:
        return ""
    texts: list[str] = []
    for part in walk(segment):
        text = part if isinstance(part, str) else _stand_in(part[1]) if part[0] == "code" else ""
        if text := text.lstrip(" ") if texts and texts[-1].endswith(" ") else text:
            texts.append(text)
    return "".join(texts)


def _stand_in(code: Element) -> str:
    description = [
        code.text or "",
        *(code.get(key) or "" for key in ("type", "ctype", "subType", "equiv-text")),
    ]
    return " " if _BREAK.search(" ".join(description)) else ""
