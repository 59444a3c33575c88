"""Markdown. Code, HTML blocks and front matter stay, and each paragraph is written on one line."""

import io
import re
from collections.abc import Callable, Sequence
from urllib.parse import quote, unquote

from translate.storage.markdown import MarkdownFile

from hf_knn_diverse.documents.drafts import Filling
from hf_knn_diverse.documents.resources.resource import Resource, Text, TextFile
from hf_knn_diverse.text.placeholders import masked

_DEFINITION = re.compile(r"^ {0,3}\[([^\[\]^][^\[\]]*)\]:", re.MULTILINE)
_REFERENCE = re.compile(r"(`+).*?\1|\[([^\[\]]+)\](?:\[([^\[\]]*)\])?(?!\()")
_AS_INLINE = re.compile(r"\]\(reference:([^()]*)\)")
_PREFIX = re.compile(r"\[[ xX]\] +|\[![A-Z]+\]\s*|\[\^[^\[\]]+\]: +|")  # a task, an alert or a footnote
_EMPHASIS = {
    "b": re.compile(r"(?<![\w\\])(\*\*|__)(?![\s*_])(.{1,1000}?)(?<![\s\\])\1(?![\w*])"),
    "i": re.compile(r"(?<![\w\\*])([*_])(?![\s*_])(.{1,1000}?)(?<![\s\\])\1(?![\w*])"),
}
_BLOCK_START = re.compile(r"(?:[-+*>]|#+|\d+[.)])(?:\s|$)")


def parse(content: bytes, filling: Filling) -> Resource:
    file = TextFile.of(content, filling.path, filling.encoding)
    defined = {label.casefold() for label in _DEFINITION.findall(file.text)}

    def inline(found: re.Match[str]) -> str:
        """A reference link takes the form of an inline one, whose label can be translated."""
        name = found[3] or found[2] or ""
        return f"[{found[2]}](reference:{quote(name, safe='')})" if name.casefold() in defined else found[0]

    def plain(block: str) -> str:
        return _with_tags(_REFERENCE.sub(inline, _PREFIX.sub("", block, count=1)))

    units = _parsed(file.text, lambda block: block).units
    texts = [Text(unit.getdocpath(), plain(unit.source), _line_of(unit.getlocations()[0])) for unit in units]

    def write(translations: Sequence[str | None]) -> bytes:
        new = dict(zip((unit.source for unit in units), translations, strict=True))

        def translated(block: str) -> str:
            if not (text := new.get(block)):
                return block
            prefix = block.removesuffix(_PREFIX.sub("", block, count=1))
            return prefix + _AS_INLINE.sub(lambda found: f"][{unquote(found[1])}]", _with_stars(block, text))

        return file.saved(_parsed(file.text, translated).filesrc)

    return Resource(texts, write, is_keyed=False, accepts=_keeps_the_structure)


def _parsed(text: str, callback: Callable[[str], str]) -> MarkdownFile:
    return MarkdownFile(
        io.BytesIO(text.encode()),
        callback,
        extract_code_blocks=False,
        extract_frontmatter=False,
        no_placeholders=True,
    )


def _line_of(location: str) -> int:
    return int(location.rpartition(":")[2] or 1)


def _keeps_the_structure(source: str, text: str) -> bool:
    """A new bar would split a table's cell, and a new dash would start a list."""
    return text.count("|") <= source.count("|") and (
        not _BLOCK_START.match(text) or bool(_BLOCK_START.match(source))
    )


def _with_tags(text: str) -> str:
    """Emphasis as tags, which a translation must keep."""
    for tag, pattern in _EMPHASIS.items():
        for found in reversed(list(pattern.finditer(masked(text)))):
            text = f"{text[: found.start()]}<{tag}>{text[slice(*found.span(2))]}</{tag}>{text[found.end() :]}"
    return text


def _with_stars(source: str, text: str) -> str:
    """A star must touch its word. A source that has such tags of its own keeps tags."""
    for tag, stars in {"i": "*", "b": "**"}.items():
        if f"<{tag}>" not in source:
            text = re.sub(rf"<{tag}>(\s*)</{tag}>", r"\1", text)
            text = re.sub(rf"<{tag}>(\s*)", rf"\1{stars}", text)
            text = re.sub(rf"(\s*)</{tag}>", rf"{stars}\1", text)
    return text
