"""The three file formats for lists of candidates."""

import enum
import json
import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, TextIO

from hf_knn_diverse.documents.lines import peek_past_blanks
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.kinds import JSON_LINES_SUFFIXES, StrPath, format_suffix
from hf_knn_diverse.files.reading import (
    ENCODING,
    check_has_lines,
    input_name,
    is_json_with,
    parse_json,
    read_lines,
)
from hf_knn_diverse.results import Candidate, Match, Translation
from hf_knn_diverse.text.words import LINE_BREAK, one_line

_NBEST_LINE = re.compile(r"\d+ ?\|\|\|")
_MOSES_BAR = "&#124;"


class OutputFormat(enum.StrEnum):
    JSONL = "jsonl"
    TEXT = "text"
    NBEST = "nbest"


def write_translations(translations: Iterable[Translation], file: TextIO, format: str) -> None:
    """Write each translation as it arrives. `text` holds only the best candidate."""
    format = OutputFormat(format)
    for index, translation in enumerate(translations):
        if format is OutputFormat.JSONL:
            file.write(_json_line(translation))
            continue
        candidates = translation.candidates or [Candidate("", 0.0)]  # a blank source keeps its line
        if format is OutputFormat.TEXT:
            file.write(one_line(candidates[0].text) + "\n")
        else:
            file.write("".join(_nbest_line(index, candidate) for candidate in candidates))


def read_translations(
    path: StrPath | None, format: str | None = None, encoding: str = ENCODING
) -> Iterator[Translation]:
    """Read any of the three formats. Sources and scores that a file lacks are "" and 0."""
    check_has_lines(path)
    name = input_name(path)
    first, lines = peek_past_blanks(read_lines(path, encoding))
    match OutputFormat(format) if format else _format_of(path, first):
        case OutputFormat.JSONL:
            return (_from_json(line, name, number) for number, line in enumerate(lines, 1) if line.strip())
        case OutputFormat.NBEST:
            return _from_nbest(lines, name)
        case OutputFormat.TEXT:
            return (Translation("", [Candidate(line, 0.0)]) for line in lines)


def _format_of(path: StrPath | None, first_line: str) -> OutputFormat:
    if format_suffix(path) in JSON_LINES_SUFFIXES or is_json_with("candidates", first_line):
        return OutputFormat.JSONL
    return OutputFormat.NBEST if _NBEST_LINE.match(first_line) else OutputFormat.TEXT


def as_json(translation: Translation) -> dict[str, Any]:
    candidates = [
        {"text": candidate.text, "score": candidate.score if math.isfinite(candidate.score) else None}
        | ({} if candidate.confidence is None else {"confidence": candidate.confidence, "flags": []})
        | ({"truncated": True} if candidate.truncated else {})
        | ({"flags": list(candidate.flags)} if candidate.flags else {})
        for candidate in translation.candidates
    ]
    record: dict[str, Any] = {"source": translation.source, "candidates": candidates}
    record["match"] = translation.match and translation.match._asdict()
    if translation.unknown_characters:
        record["unknown_characters"] = list(translation.unknown_characters)
    if translation.error:
        record["error"] = f"The source {translation.error}"
    return record


def _json_line(translation: Translation) -> str:
    line = json.dumps(as_json(translation), ensure_ascii=False)
    return LINE_BREAK.sub(lambda match: f"\\u{ord(match[0]):04x}", line) + "\n"


def _from_json(line: str, name: str, number: int) -> Translation:
    record = parse_json(line, name, number)
    try:
        match record:
            case {"candidates": list(candidates)} if isinstance(source := record.get("source", ""), str):
                unknown = tuple(record.get("unknown_characters", ()))
                listed, match = [_json_candidate(item) for item in candidates], record.get("match")
                match = Match(**match) if isinstance(match, dict) else None
                return Translation(source, listed, unknown, record.get("error"), match)
        raise TypeError
    except (TypeError, ValueError) as error:
        raise UserError(
            f"{name}: line {number:,} is not a list of candidates. "
            'Write it as {"source": "...", "candidates": [{"text": "...", "score": -0.3}]}.'
        ) from error


def _json_candidate(item: object) -> Candidate:
    match item:
        case str(text):
            return Candidate(text, 0.0)
        case {"text": str(text), **rest}:
            score: Any = rest.get("score", 0.0)
            flags: Any = rest.get("flags", ())
            score = -math.inf if score is None else float(score)
            confidence: Any = rest.get("confidence")
            return Candidate(text, score, bool(rest.get("truncated")), tuple(flags), confidence=confidence)
    raise TypeError


def _nbest_line(index: int, candidate: Candidate) -> str:
    text = re.sub(r"\|{3,}", lambda bars: _MOSES_BAR * len(bars[0]), one_line(candidate.text))
    return f"{index} ||| {text} ||| score= {candidate.score:.6f} ||| {candidate.score:.6f}\n"


def _from_nbest(lines: Iterable[str], name: str) -> Iterator[Translation]:
    index = 0
    candidates: list[Candidate] = []
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            line_index, candidate = _nbest_candidate(line)
        except ValueError as error:
            raise UserError(
                f"{name}: line {number:,} is not in the Moses format: index ||| text ||| features ||| score."
            ) from error
        if candidates and line_index == index + 1:
            yield Translation("", candidates)
            index, candidates = line_index, []
        if line_index != index:
            raise UserError(
                f"{name}: line {number:,} belongs to sentence {line_index}, which is out of turn. "
                "Number the sentences from 0, in order and with no gaps."
            )
        candidates.append(candidate)
    if candidates:
        yield Translation("", candidates)


def _nbest_candidate(line: str) -> tuple[int, Candidate]:
    index, text, _features, score, *_alignments = line.split("|||")
    text = text.removeprefix(" ").removesuffix(" ")
    text = re.sub(f"(?:{_MOSES_BAR}){{3,}}", lambda bars: bars[0].replace(_MOSES_BAR, "|"), text)
    return int(index), Candidate(text, float(score))
