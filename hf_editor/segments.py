"""What to translate: a source, and perhaps its own draft and constraints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hf_knn_diverse.corpus import ReadOptions
from hf_knn_diverse.documents.lines import peek_past_blanks
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.limits import check_segment
from hf_knn_diverse.files.reading import (
    JSON_LINES_SUFFIXES,
    StrPath,
    format_suffix,
    input_name,
    is_json_with,
    parse_json,
    read_lines,
)


@dataclass(frozen=True)
class Segment:
    source: str
    draft: str | None = None  # trusted: the model changes it only where it sees a fault
    constraints: Sequence[str] = ()  # target phrases, in any order
    match: str | None = None  # the translation of a similar source, used if there is no draft

    def __post_init__(self) -> None:
        if isinstance(self.constraints, str):
            raise UserError(f"constraints takes a list of phrases, such as [{self.constraints!r}].")

    def __hash__(self) -> int:
        return hash((self.source, self.start))

    def trimmed(self) -> "Segment":
        """Without the space around each text, which the training corpus did not have either."""
        draft, match = (text and text.strip() for text in (self.draft, self.match))
        return Segment(self.source.strip(), draft, [*filter(None, map(str.strip, self.constraints))], match)

    @property
    def start(self) -> str:
        """All the target text that editing can start from."""
        return " ".join([self.draft or self.match or "", *self.constraints])


def read_drafted_segments(path: StrPath | None, encoding: str = ReadOptions.encoding) -> Iterator[Segment]:
    """One segment for each line of text or of JSON Lines, blank lines included."""
    name = input_name(path)
    first, lines = peek_past_blanks(read_lines(path, encoding))
    is_json = format_suffix(path) in JSON_LINES_SUFFIXES or is_json_with("source", first)
    for number, line in enumerate(lines, 1):
        segment = _from_json(line, name, number) if is_json and line.strip() else Segment(line)
        check_segment(max(segment.source, segment.start, key=len), name, number)
        yield segment


def _from_json(line: str, name: str, number: int) -> Segment:
    record = parse_json(line, name, number)
    match {"draft": None, "constraints": None, "match": None} | record if isinstance(record, dict) else None:
        case {
            "source": str(source),
            "draft": str() | None as draft,
            "constraints": list() | None as phrases,
            "match": str() | None as match,
        } if all(isinstance(phrase, str) for phrase in phrases or ()):
            return Segment(source, draft, phrases or (), match)
    raise UserError(
        f"{name}: line {number:,} must look like "
        '{"source": "...", "draft": "...", "constraints": ["..."]}. Only the source is required.'
    )
