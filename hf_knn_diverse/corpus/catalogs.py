"""gettext catalogues: PO and MO."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from translate.storage import base, mo

from hf_knn_diverse.corpus.entries import Entry, Request, Skipped
from hf_knn_diverse.corpus.languages import require_languages
from hf_knn_diverse.documents.po.catalog import (
    PluralRule,
    as_gettext_reads_it,
    forms_of,
    messages_of,
    parse_po,
)
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.reading import open_bytes
from hf_knn_diverse.text.languages import same_language
from hf_knn_diverse.text.occurrences import AnnotatedPair


def read_po(path: Path, request: Request) -> Iterator[Entry]:
    with open_bytes(path) as file:
        catalog = parse_po(as_gettext_reads_it(file.read(), path), path)
    yield from _entries(catalog, path, request)


def read_mo(path: Path, request: Request) -> Iterator[Entry]:
    with open_bytes(path) as file:
        content = file.read()
    try:
        if not content.endswith(b"\0"):
            raise ValueError("it is cut short")
        catalog = mo.mofile.parsestring(content)
        byte_order, _, minor_version, *_ = catalog.parse_header(content)
    except (ValueError, LookupError, struct.error, base.ParseError) as error:
        raise UserError(
            f"{path} is not a valid MO file ({error}). Compile it again, or use the PO."
        ) from error
    yield from _entries(catalog, path, request)
    if minor_version:  # messages with <PRIu64> and the like lie in a table that the library does not read
        (count,) = struct.unpack_from(f"{byte_order}I", content, 36)
        yield from (Skipped.SYSTEM_DEPENDENT for _ in range(min(count, len(content))))


def _entries(catalog: Any, path: Path, request: Request) -> Iterator[Entry]:
    rule = PluralRule.of(catalog.parseheader(), path) or PluralRule()
    backwards = _is_backwards(catalog.parseheader(), path, request)
    for unit in messages_of(catalog):
        for source, target, form in forms_of(unit, rule):
            if not target:
                yield Skipped.UNTRANSLATED
            elif unit.isfuzzy():
                yield Skipped.FUZZY
            else:
                pair = (target, source) if backwards else (source, target)
                yield AnnotatedPair.of_entry(pair, unit.getcontext(), form)


def _is_backwards(header: dict[str, str], path: Path, request: Request) -> bool:
    """Whether the translations are wanted as the source. A catalogue seldom names its msgids' language."""
    translated = header.get("Language") or request.target_lang
    forwards = same_language(translated, request.target_lang)
    original = header.get("X-Source-Language") or (request.source_lang if forwards else "en")
    return require_languages(request, {original, translated}, path) == (translated, original)
