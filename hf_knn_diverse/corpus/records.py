"""Rows that are Python values: pairs, dicts by language, and dicts with a `translation`."""

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from hf_knn_diverse.corpus.columns import find_columns, missing_columns, numbered_columns
from hf_knn_diverse.corpus.entries import Entry, Request, Skipped
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.reading import parse_json, read_lines
from hf_knn_diverse.text.occurrences import AnnotatedPair


def read_json_lines(path: Path, request: Request) -> Iterator[Entry]:
    lines = enumerate(read_lines(path, request.options.encoding), 1)
    records = (parse_json(line, str(path), number) for number, line in lines if line.strip())
    return read_records(records, request, path)


def read_records(records: Iterable[Any], request: Request, where: object) -> Iterator[Entry]:
    """A record may lack one of the languages, as long as some record has both."""

    @lru_cache(maxsize=256)
    def columns_of(names: tuple[str, ...]) -> tuple[int, int] | None:
        numbered = numbered_columns(request)
        return numbered if numbered and max(numbered) < len(names) else find_columns(names, request, where)

    unmatched, any_matched = None, False
    for number, record in enumerate(records, 1):
        if isinstance(record, Mapping):
            fields = _fields(record)
            names, values = tuple(map(str, fields)), list(fields.values())
            if (columns := columns_of(names)) is None:
                unmatched = unmatched or names
                yield Skipped.OTHER_LANGUAGE
                continue
            record = [values[column] for column in columns]
        any_matched = True
        match record:
            case AnnotatedPair():
                yield record
            case [str() | int() | float() | None as source, str() | int() | float() | None as target]:
                yield _text(source), _text(target)
            case _:
                raise UserError(
                    f"{where}: entry {number:,} is {record!r:.80}. Give two texts, as (source, target) or as "
                    f'{{"{request.source_lang}": source, "{request.target_lang}": target}}.'
                )
    if unmatched and not any_matched:
        raise missing_columns(unmatched, request, where)


def _fields(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """Unwrap the two kinds of `translation` column that `datasets` has."""
    match record:
        case {"translation": {"language": list(languages), "translation": list(texts)}}:
            return dict(zip(languages, texts, strict=False))
        case {"translation": Mapping() as by_language}:
            return by_language
    return record


def _text(value: str | float | None) -> str:
    return "" if value is None or value != value else str(value)  # pandas writes NaN for a missing text
