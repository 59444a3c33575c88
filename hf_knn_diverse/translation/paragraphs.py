"""A segment as the parts that are translated apart, and their candidates joined again."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from hf_knn_diverse.results import Candidate, Translation
from hf_knn_diverse.text import Span
from hf_knn_diverse.text.placeholders import with_arguments_in_place

Translate = Callable[[Sequence[str]], Sequence[Translation]]

_NO_SPACES = {"ja", "zh", "yue"}  # between sentences


def in_parts(
    spans: Mapping[str, Sequence[Span]], translate: Translate, target_lang: str
) -> dict[str, Translation]:
    """Each text's translation, from those of its spans. `translate` is given no part twice."""
    paragraphs = {text: Paragraph.of(text, its, target_lang) for text, its in spans.items()}
    parts = list(dict.fromkeys(part for paragraph in paragraphs.values() for part in paragraph.parts))
    of_parts = dict(zip(parts, translate(parts), strict=True))
    return {text: paragraph.joined(of_parts) for text, paragraph in paragraphs.items()}


@dataclass(frozen=True)
class Paragraph:
    text: str
    parts: list[str]
    gaps: Sequence[str]  # before the first part, and after each

    @classmethod
    def of(cls, text: str, spans: Sequence[Span], target_lang: str) -> Paragraph:
        edges = [0, *itertools.chain.from_iterable(spans), len(text)]
        pieces = [text[start:end] for start, end in itertools.pairwise(edges)]
        first, *inner, last = pieces[::2]
        return cls(text, pieces[1::2], [first, *(_spaced(gap, target_lang) for gap in inner), last])

    def joined(self, translations: Mapping[str, Translation]) -> Translation:
        its = [translations[part] for part in self.parts]
        return its[0] if self.parts == [self.text] else combined(self.text, its, self._join)

    def _join(self, texts: list[str]) -> str:
        texts = with_arguments_in_place(self.parts, texts)
        texts[:-1] = map(_ending_like, self.parts, texts[:-1], strict=False)
        return "".join(gap + text for gap, text in zip(self.gaps, [*texts, ""], strict=True))


def combined(source: str, parts: Sequence[Translation], join: Callable[[list[str]], str]) -> Translation:
    """The n-th candidate joins each part's n-th, so the cost is linear and all parts vary."""
    if error := next(filter(None, (part.error for part in parts)), None):
        return Translation.failed(source, error)
    weights = [max(len(part.source), 1) for part in parts]

    def candidate(chosen: Sequence[Candidate]) -> Candidate:
        return Candidate(
            join([each.text for each in chosen]),
            sum(weight * each.score for weight, each in zip(weights, chosen, strict=True)) / sum(weights),
            any(each.truncated for each in chosen),
            tuple(dict.fromkeys(flag for each in chosen for flag in each.flags)),
        )

    # Where one part has few sound candidates, the others supply the variety.
    lists = [[each for each in part.candidates if each.faults <= part.candidates[0].faults] for part in parts]
    first, *others = (
        candidate([its[rank % len(its)] for its in lists]) for rank in range(max(map(len, lists)))
    )
    return Translation(
        source,
        [first, *sorted(others, key=lambda each: -each.score)],
        tuple(dict.fromkeys(character for part in parts for character in part.unknown_characters)),
        related=list(dict.fromkeys(pair for part in parts for pair in part.related)),
    )


def _ending_like(part: str, text: str) -> str:
    """A model ends a clause as if it were a sentence."""
    if part.endswith(tuple(",;:")) and not text.endswith(tuple(",;:，、；：。،؛")):
        return text.removesuffix(".") + part[-1]
    return text


def _spaced(gap: str, target_lang: str) -> str:
    """The gap between two sentences, as the target language writes it."""
    if target_lang in _NO_SPACES:
        return "" if gap == " " else gap
    return gap or " "
