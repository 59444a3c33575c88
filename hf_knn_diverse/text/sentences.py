"""Finding the sentences of a segment.

sentencex proposes the boundaries. It reads a copy of the text in which markup is masked, since it would cut
inside a tag, and quotes are blanked, since it never cuts inside a quotation.
"""

import itertools
import re
from bisect import bisect_left

import sentencex

from hf_knn_diverse.text import Span
from hf_knn_diverse.text.languages import primary_language
from hf_knn_diverse.text.lengths import length_of
from hf_knn_diverse.text.lines import line_spans
from hf_knn_diverse.text.links import label_of
from hf_knn_diverse.text.placeholders import PLACEHOLDER

_QUOTES = "\"'“”„‟‘’‚«»‹›()[]*"
_TAG = re.compile(r"<(?P<closes>/?)(?P<name>[^\s<>/]+)[^<>]*?(?P<is_empty>/?)>")
_APOSTROPHE = re.compile(r"(?<=\w)['’](?=\w)")
_INNER_STOP = re.compile(r"[^\w ,\"'%:()/=-].", re.DOTALL)  # most segments have nothing that could be one
_FULL_WIDTH_STOPS = "。！？｡"
# sentencex takes "no." and "me." for abbreviations. English has few in lower case before a capital.
_ENGLISH_END = re.compile(
    r"(?<![\w.])(?!(?:approx|cf|eg|excl|fig|ie|incl|pp|resp|viz|vs)\.)[a-z]\w+(?=\.\s+[A-Z])"
)
# Full stops that sentencex takes for ends: after an initial, a word before an amount, or an ordinal.
_INITIAL = re.compile(r"(?<![\w.])[A-Z]\.\s*$")
_BEFORE_AMOUNT = re.compile(r"\b(?:approx|ca|excl|incl|max|min|ref|rev|tel|ver|vol)\.\s*$", re.IGNORECASE)
_ORDINAL = re.compile(r"(?<![\w.,])\d\d?\.\s*$")
_CLAUSE_END = re.compile(r"[,;:.!?،؛](?=\s)|[，、；：]")
_SHORTEST_CLAUSE = 10
_COST_OF_A_STRONG_MARK = 0.25
_ORDINALS_TAKE_A_STOP = {"cs", "da", "de", "et", "fi", "hr", "hu", "nb", "no", "pl", "sk", "sl", "sr", "tr"}


def sentence_spans(text: str, lang: str) -> list[Span]:
    """Where each sentence lies. Space, and tags that no sentence needs, stay between the spans."""
    if not _INNER_STOP.search(text.rstrip()):
        return [_stripped(text, 0, len(text))]
    lang, masked = primary_language(lang), _masked(text)
    if lang == "en":
        masked = _ENGLISH_END.sub(lambda word: "zq".rjust(len(word[0]), "q"), masked)
    cuts, letters = [0], [place for place, character in enumerate(masked) if character.isalpha()]
    for before, after in itertools.pairwise(sentencex.get_sentence_boundaries(lang, masked)):
        cut = after["start_index"]
        parts_words = bisect_left(letters, cuts[-1]) < bisect_left(letters, cut) < len(letters)
        if before["is_paragraph_break"] or (
            parts_words and _is_boundary(before["text"], after["text"], lang)
        ):
            cuts.append(cut)
    cores = [_stripped(masked, *span) for span in itertools.pairwise([*cuts, len(text)])]
    cores = [span for span in cores if span[0] < span[1]]
    if len(cores) < 2:
        return [_stripped(text, 0, len(text))]
    spans: list[Span] = []
    for core, next_start in zip(cores, [*(start for start, _ in cores[1:]), len(text)], strict=True):
        spans.append(_widened(text, core, spans[-1][1] if spans else 0, next_start))
    return spans


def part_spans(text: str, lang: str) -> list[Span]:
    """The sentences of each line that stands alone: the parts that the translator searches for."""
    return [
        (line + start, line + end)
        for line, line_end in line_spans(text)
        for start, end in sentence_spans(text[line:line_end].replace("\n", " "), lang)
    ]


def clause_spans(sentence: str, most_length: float) -> list[Span]:
    """The sentence cut at punctuation near its middle, again and again, until each part is short enough."""
    if length_of(sentence) <= most_length:
        return [(0, len(sentence))]
    masked = _masked(sentence)

    def halved(start: int, end: int) -> list[Span]:
        if length_of(sentence[start:end]) <= most_length:
            return [(start, end)]
        margin = max(_SHORTEST_CLAUSE, (end - start) // 10)
        marks = _CLAUSE_END.finditer(masked, start + margin, end - margin)
        cuts = [(abs(mark.end() - (start + end) / 2) * _cut_cost(mark), mark) for mark in marks]
        if not cuts:
            return [(start, end)]
        _, mark = min(cuts, key=lambda cut: cut[0])
        cut = _stripped(sentence, mark.start() + 1, end)[0]
        return halved(start, mark.start() + 1) + halved(cut, end)

    return halved(0, len(sentence))


def _cut_cost(mark: re.Match[str]) -> float:
    """A comma may only part the items of a list."""
    return 1 if mark[0] in ",，、،" else _COST_OF_A_STRONG_MARK


def has_words(text: str) -> bool:
    """Whether it has anything to translate, which a link's label may be."""
    return any(map(str.isalpha, PLACEHOLDER.sub(lambda found: label_of(found[0]), text)))


def _masked(text: str) -> str:
    """Of the same length, with a word for what stands for one, and space for other markup and for quotes."""

    def mask(found: re.Match[str]) -> str:
        tag = _TAG.fullmatch(found[0])
        follows_a_stop = text[found.start() - 1 : found.start()] in tuple(".!?")
        is_space = tag and (not tag["is_empty"] or tag["name"] == "br" or follows_a_stop)
        return " " * len(found[0]) if is_space or found[0] == "&nbsp;" else "Q".ljust(len(found[0]), "q")

    without_markup = _APOSTROPHE.sub("q", PLACEHOLDER.sub(mask, text))
    return without_markup.translate(dict.fromkeys(map(ord, _QUOTES), " ") | {ord("…"): "."})


def _is_boundary(before: str, after: str, lang: str) -> bool:
    start = after.lstrip()
    if not start:
        return False
    if before.endswith(tuple(_FULL_WIDTH_STOPS)):
        return True
    is_spaced = before[-1].isspace() or after[0].isspace()
    if not is_spaced or start[0].islower() or start[0] in ",;:.!?" or _INITIAL.search(before):
        return False
    if lang in _ORDINALS_TAKE_A_STOP and _ORDINAL.search(before):
        return False
    return not (start[0] in "0123456789Q" and _BEFORE_AMOUNT.search(before))


def _stripped(text: str, start: int, end: int) -> Span:
    part = text[start:end]
    return end - len(part.lstrip()), max(start + len(part.rstrip()), end - len(part.lstrip()))


def _widened(text: str, core: Span, least: int, most: int) -> Span:
    """A sentence with the quotes at its edges, and with the other half of each pair of tags that it holds."""
    start, end = core
    opened, closed = _unpaired_tags(text[start:end])
    for tag in reversed(list(_TAG.finditer(text, least, start))):
        if not tag["closes"] and tag["name"] in closed:
            closed.remove(tag["name"])
            start = tag.start()
    for tag in _TAG.finditer(text, end, most):
        if tag["closes"] and tag["name"] in opened:
            opened.remove(tag["name"])
            end = tag.end()
    start = least + len(text[least:start].rstrip(_QUOTES))
    after = text[end:most].lstrip(_QUOTES)
    return start, most - len(after)


def _unpaired_tags(text: str) -> tuple[list[str], list[str]]:
    """The names of the tags that are opened and not closed, and of those that are closed and not opened."""
    opened: list[str] = []
    closed: list[str] = []
    for tag in _TAG.finditer(text):
        if tag["closes"] and tag["name"] in opened:
            opened.remove(tag["name"])
        elif not tag["is_empty"]:
            (closed if tag["closes"] else opened).append(tag["name"])
    return opened, closed
