"""Explanations as one self-contained HTML page, which also shows in a notebook."""

import html
import itertools
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.page.differences import differences, words

MOST_SEGMENTS = 200  # with 20 candidates each, a page of some tens of megabytes
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__ or __name__, "."),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Explanation:
    """Each segment has a "source", and "candidates" or, from EDITOR, a "draft" and "rounds"."""

    segments: list[dict[str, Any]]
    source_lang: str = ""
    target_lang: str = ""

    def to_json(self) -> str:
        return json.dumps(vars(self), ensure_ascii=False) + "\n"

    def to_html(self) -> str:
        return _TEMPLATES.get_template("page.html").render(vars(self))

    def _repr_html_(self) -> str:
        """A frame keeps our styles and the notebook's apart."""
        rows = sum(
            4 + len(each.get("candidates", ())) + 2 * len(each.get("rounds", ())) for each in self.segments
        )
        style = f"width:100%;height:{min(300 + 34 * rows, 800)}px;border:0"
        page = html.escape(self.to_html())
        return f'<iframe title="Translations" sandbox style="{style}" srcdoc="{page}"></iframe>'


def one_page_of[Item](segments: Iterable[Item]) -> list[Item]:
    chosen = list(itertools.islice(segments, MOST_SEGMENTS + 1))
    if len(chosen) > MOST_SEGMENTS:
        raise UserError(f"One page explains at most {MOST_SEGMENTS} segments. Give fewer.")
    return chosen


def segment_of(translation: Any, tokens: Sequence[list[dict[str, Any]]] | None = None) -> dict[str, Any]:
    """Without each candidate's `tokens`, a segment shows only how their words differ."""
    source, candidates, match = translation.source, translation.candidates, translation.match
    tokens = tokens or [[{"text": word} for word in words(each.text)] for each in candidates]
    shown = []
    for candidate, own in zip(candidates, tokens, strict=True):
        shown.append(vars(candidate) | {"tokens": _marked(own, candidates[0].text)})
    if match:
        match = match._asdict() | {
            "source_tokens": _marked([{"text": word} for word in words(source)], match.source),
            "tokens": _marked([{"text": word} for word in words(match.source)], source),
        }
    return {"source": source, "candidates": shown, "match": match}


def _marked(tokens: list[dict[str, Any]], other: str) -> list[dict[str, Any]]:
    marks = zip(tokens, differences(other, [token["text"] for token in tokens]), strict=True)
    return [token | {"differs": differs, "gap_after": gap} for token, (differs, gap) in marks]
