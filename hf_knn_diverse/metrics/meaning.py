"""How often candidates change a number or drop a sentence. BLEU barely sees either."""

from collections.abc import Sequence

from hf_knn_diverse.checks.numbers import numbers_in
from hf_knn_diverse.metrics.inputs import Lists, check_count
from hf_knn_diverse.metrics.measures import Measure, ratio
from hf_knn_diverse.text.sentences import sentence_spans

_ANY_LANGUAGE = "en"  # its rules serve where the language is not known


def meaning_measures(
    candidates: Lists, references: Lists, sources: Sequence[str], target_lang: str | None
) -> dict[str, Measure]:
    """Shares of all candidates. What a reference does too is not counted."""
    check_count(candidates, sources, "sources")
    rows = list(zip(candidates, references, sources, strict=True))
    sizes = [len(texts) for texts in candidates]
    return {
        "changed_number_rate": ratio([_changed_numbers(*row) for row in rows], sizes),
        "dropped_sentence_rate": ratio([_dropped(*row, target_lang or _ANY_LANGUAGE) for row in rows], sizes),
    }


def _changed_numbers(texts: Sequence[str], references: Sequence[str], source: str) -> int:
    known = [numbers_in(text) for text in (source, *references)]
    required, allowed = frozenset.intersection(*known), frozenset.union(*known)
    return sum(not required <= numbers_in(text) <= allowed for text in texts)


def _dropped(texts: Sequence[str], references: Sequence[str], source: str, lang: str) -> int:
    """A text with too few sentences may have joined two, so it must also lack half of the shortest one."""
    count = len(sentence_spans(source, _ANY_LANGUAGE))
    if count == 1:
        return 0
    reference = min(references, key=len)
    lengths = [end - start for start, end in sentence_spans(reference, lang)]
    count, least_length = min(count, len(lengths)), len(reference) - min(lengths) / 2
    return sum(len(text) < least_length and len(sentence_spans(text, lang)) < count for text in texts)
