"""What to translate: a source, and perhaps its own draft and constraints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hf_knn_diverse.corpus import ReadOptions
from hf_knn_diverse.documents.lines import read_line_records
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.limits import check_segment
from hf_knn_diverse.files.reading import (
    StrPath,
    input_name,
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
    for number, record in enumerate(read_line_records(path, encoding), 1):
        match record.get("draft"), record.get("constraints") or [], record.get("match"):
            case str() | None as draft, list(phrases), str() | None as near if set(map(type, phrases)) <= {
                str
            }:
                segment = Segment(record["source"], draft, phrases or (), near)
                check_segment(segment.start, input_name(path), number)
                yield segment
            case _:
                raise UserError(
                    f"{input_name(path)}: line {number:,} must look like "
                    '{"source": "...", "draft": "...", "constraints": ["..."]}. Only the source is required.'
                )
