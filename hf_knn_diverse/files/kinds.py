"""Telling what a file holds, by its name and its first bytes."""

import re
from os import PathLike
from pathlib import Path

StrPath = str | PathLike[str]

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
PO_SUFFIXES = (".po", ".pot")
XLIFF_SUFFIXES = (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff")
# Translated line by line, these would lose their structure.
_STRUCTURED = {
    "a translation file": " ".join(
        [*PO_SUFFIXES, *XLIFF_SUFFIXES, ".tmx .tbx .mo .gmo .ttx .txlf .sdltm .qm"]
    ),
    "a table": ".csv .tsv .tab .xlsx .xlsm .xls .ods .parquet .arrow",
    "a resource file": ".json .arb .xml .resx .resw .properties .strings .stringsdict .xcstrings .ts "
    ".yml .yaml .toml .ini .ftl .rc .plist",
    "a subtitle file": ".srt .vtt .ass .ssa .sbv .ttml",
    "a formatted document": ".md .markdown .mdx .rst .adoc .tex .html .htm .xhtml .dita .svg .rtf .pdf "
    ".doc .docx .odt .ppt .pptx .odp .epub .idml .ipynb",
    "an archive": ".zip .tar .bz2 .xz .zst .7z .sdlppx .mqxlz",
}
_KIND_OF_SUFFIX = {suffix: kind for kind, suffixes in _STRUCTURED.items() for suffix in suffixes.split()}
_SIGNATURES = {
    "XML": r"\A\s*<(?:\?xml\s|!DOCTYPE\s|(?:html|tmx|xliff|resources)[\s>])",
    "a PO file": r'(?m)^msgid ".*"\s*\n(?:".*\n|msgid_plural.*\n)*msgstr',
    "a subtitle file": r"\AWEBVTT|\A\s*\d+\s*\n\d\d:\d\d:\d\d[,.]\d+ -->",
    "JSON": r'\A\s*(?:\{\s*\n\s*"[^\n]*"\s*:|\[\s*\n\s*["{])',
    "a formatted document": r"\A(?:%PDF-\d|\{\\rtf)",
    "an archive": r"\A(?:PK\x03\x04|\x1f.\x08)",
}


def format_suffix(path: StrPath | None) -> str:
    """`.tmx` for `Memory.TMX.gz`."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def structure_of(path: StrPath | None, head: str) -> str | None:
    """What kind of file this is, if it does not hold one segment a line. `head` is its start."""
    suffix = format_suffix(path)
    if (
        suffix == ".json"
        and re.match(r"\s*\{.*\}\s*$", head.partition("\n")[0])
        and re.search('"(source|candidates)"', head)
    ):
        return None  # JSON Lines
    by_content = (kind for kind, signature in _SIGNATURES.items() if re.search(signature, head))
    return _KIND_OF_SUFFIX.get(suffix) or next(by_content, None)
