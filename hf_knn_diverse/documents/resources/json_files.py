"""JSON of any nesting, and Flutter's ARB. Only the strings change, so the layout stays."""

import json
import re
from collections.abc import Iterator, Sequence

from hf_knn_diverse.documents.drafts import Filling
from hf_knn_diverse.documents.resources.resource import Resource, Text, TextFile
from hf_knn_diverse.errors import UserError

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[][{},]')
_MESSAGES = ("message", "defaultMessage")  # of WebExtensions and FormatJS
_BESIDE_A_MESSAGE = {"description", "placeholders", "id"}
# A colour or a path.
_NOT_PROSE = re.compile(r"#[0-9A-Fa-f]{3,8}|[\w.~-]*/[\w./-]*[/.][\w.-]*|[\w./-]+\.[a-z]{2,4}")

Keys = tuple[str | int, ...]


def parse(content: bytes, filling: Filling) -> Resource:
    file = TextFile.of(content, filling.path, filling.encoding)
    try:
        data = json.loads(file.text)
        json.dumps(data, ensure_ascii=False).encode()  # JSON lets half an emoji through
    except (ValueError, RecursionError) as error:
        raise UserError(f"{filling.path} is not valid JSON: {error}. Comments are not allowed.") from error
    strings, line_of = list(_strings(file.text)), file.line_finder()
    # In those formats every entry is an object, whose other fields are for the translator.
    entries = data.values() if isinstance(data, dict) else ()
    is_described = bool(entries) and all(
        isinstance(each, dict) and each.keys() - _BESIDE_A_MESSAGE in ({name} for name in _MESSAGES)
        for each in entries
    )
    texts = {
        found.span(): Text(".".join(map(str, keys)), text, line_of(found.start()))
        for keys, found in strings
        if not any(str(key).startswith(("@", "$")) for key in keys)
        if not is_described or (len(keys) == 2 and keys[1] in _MESSAGES)
        if not _NOT_PROSE.fullmatch(text := json.loads(found[0]))
    }
    locale = filling.target_lang and filling.target_lang.replace("-", "_")
    locales = {found.span(): locale for keys, found in strings if keys == ("@@locale",)}

    def write(translations: Sequence[str | None]) -> bytes:
        new = dict(sorted((dict(zip(texts, translations, strict=True)) | locales).items()))
        return file.spliced(list(new), [x and json.dumps(x, ensure_ascii=False) for x in new.values()])

    return Resource(list(texts.values()), write)


def _strings(text: str) -> Iterator[tuple[Keys, re.Match[str]]]:
    """Each string value of valid JSON, with the keys and indices that lead to it."""
    keys: list[str | int | None] = []  # None while an object awaits its next key
    for found in _TOKEN.finditer(text):
        if found[0] in "{[":
            keys.append(None if found[0] == "{" else 0)
        elif found[0] in "}]":
            keys.pop()
        elif found[0] == ",":
            keys[-1] = keys[-1] + 1 if isinstance(keys[-1], int) else None
        elif keys and keys[-1] is None:
            keys[-1] = json.loads(found[0])
        else:
            yield tuple(key for key in keys if key is not None), found
