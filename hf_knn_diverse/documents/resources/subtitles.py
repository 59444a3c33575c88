"""SubRip subtitles. A sentence that runs over several cues is translated whole, and dealt out again."""

import re
from collections.abc import Sequence
from itertools import islice

from hf_knn_diverse.documents.drafts import Filling
from hf_knn_diverse.documents.resources.resource import Resource, Text, TextFile
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.text.lines import unwrapped, wrapped_like

_TIME = r"\d+:\d\d:\d\d[,.]\d+"
_CUE = re.compile(
    rf"^[ \t]*(?P<start>{_TIME}) *--> *(?P<end>{_TIME}).*"
    rf"(?P<text>(?:\n(?!\d+[ \t]*\n{_TIME}).*\S.*)*)",
    re.MULTILINE,
)
_MOST_CUES = 4  # of one sentence
_DIALOGUE = re.compile(r"^(?:<[^<>]*>)*[-–—]", re.MULTILINE)


def parse(content: bytes, filling: Filling) -> Resource:
    file = TextFile.of(content, filling.path, filling.encoding)
    cues = [cue for cue in _CUE.finditer(file.text) if cue["text"]]
    if file.text.strip() and not cues:
        raise UserError(f"{filling.path} has no cues. Save it in the SubRip format.")
    groups: list[list[re.Match[str]]] = []
    for cue in cues:
        if groups and len(groups[-1]) < _MOST_CUES and _runs_on(groups[-1][-1]["text"], cue["text"]):
            groups[-1].append(cue)
        else:
            groups.append([cue])
    sources, line_of = ["".join(cue["text"] for cue in group).strip() for group in groups], file.line_finder()
    texts = [
        Text(
            f"{group[0]['start']}-{group[-1]['end']}".replace(".", ","),
            _as_one(source),
            line_of(group[0].start()),
        )
        for group, source in zip(groups, sources, strict=True)
    ]

    def write(translations: Sequence[str | None]) -> bytes:
        written: list[str | None] = []
        for group, source, text in zip(groups, sources, translations, strict=True):
            is_wrapped = _as_one(source) != source
            lines = iter(
                filter(
                    str.strip, (wrapped_like(source, text) if text and is_wrapped else text or "").split("\n")
                )
            )
            for cue in group:
                own = list(lines if cue is group[-1] else islice(lines, cue["text"].count("\n")))
                written.append(text and "\n" + ("\n".join(own) or "…"))
        return file.spliced([cue.span("text") for cue in cues], written)

    return Resource(texts, write)


def _runs_on(text: str, after: str) -> bool:
    is_open = text.rstrip()[-1].isalnum() or text.rstrip()[-1] == ","
    return (
        is_open
        and after.lstrip()[0].islower()
        and not _DIALOGUE.search(text + after)
        and "<" not in text + after
    )


def _as_one(source: str) -> str:
    """Lines stay apart only in a dialogue."""
    return source if _DIALOGUE.search(source) else unwrapped(source)
