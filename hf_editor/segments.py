"""What to translate: a source, and perhaps its own draft and constraints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hf_knn_diverse.corpus import ReadOptions
from hf_knn_diverse.documents.lines import read_line_records
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.kinds import StrPath
from hf_knn_diverse.text.source_text import Facts, SourceText, facts_of, normalized

_NOT_A_SEGMENT = (
    'must look like {"source": "...", "draft": "...", "constraints": ["..."]}. Only the source is required.'
)


@dataclass(frozen=True)
class Segment:
    source: str
    draft: str | None = None  # trusted: the model changes it only where it sees a fault
    constraints: Sequence[str] = ()  # target phrases, in any order
    match: str | None = None  # the translation of a similar source, used if there is no draft
    match_source: str | None = None  # that source, which shows what the match must change

    def __post_init__(self) -> None:
        if isinstance(self.constraints, str):
            raise UserError(f"constraints takes a list of phrases, such as [{self.constraints!r}].")

    def __hash__(self) -> int:
        return hash((self.source, self.start))

    @property
    def facts(self) -> Facts:
        return facts_of(self.source)

    def trimmed(self) -> Segment:
        """In NFC and without the space around each text, as the training corpus was."""
        source, *phrases = (normalized(text).strip() for text in (self.source, *self.constraints))
        draft, *match = (
            text and normalized(text).strip() for text in (self.draft, self.match, self.match_source)
        )
        return Segment(source, draft, [*filter(None, phrases)], *match)

    @property
    def start(self) -> str:
        """All the target text that editing can start from."""
        return " ".join([self.draft or self.match or "", *self.constraints])


def read_drafted_segments(path: StrPath | None, encoding: str = ReadOptions.encoding) -> Iterator[Segment]:
    """One segment for each line of text or of JSON Lines, blank lines included."""
    for record in read_line_records(path, encoding):
        draft, *match = texts = [record.get(name) for name in ("draft", "match", "match_source")]
        phrases = record.get("constraints") or []
        is_list = isinstance(phrases, list) and all(isinstance(each, str) for each in phrases)
        if is_list and all(isinstance(each, str | None) for each in texts):
            yield Segment(record["source"], draft, phrases or (), *match)
        else:
            yield Segment(SourceText(record["source"], Facts(error=_NOT_A_SEGMENT)))
