"""EDITOR's results as the translations that files hold."""

import functools
from collections.abc import Callable, Iterable, Iterator

from hf_editor.translator import Result
from hf_knn_diverse.results import Candidate, Translation
from hf_knn_diverse.text.languages import primary_language
from hf_knn_diverse.text.lines import line_spans, unwrapped, wrapped_like
from hf_knn_diverse.text.sentences import has_words
from hf_knn_diverse.text.source_text import facts_of
from hf_knn_diverse.translation.paragraphs import in_parts
from hf_knn_diverse.translation.pipeline import Pipeline

_ENTRIES_PER_BATCH = 64


def as_translations(results: Iterable[Result]) -> Iterator[Translation]:
    return (
        Translation(each.source, [Candidate(each.text, each.score)], error=each.error) for each in results
    )


def translate_entries(
    translate: Callable[[Iterable[str]], Iterable[Result]], entries: Iterable[str], target_lang: str
) -> Iterator[Translation]:
    """A document's entries, line by line. A sentence that was wrapped by hand is translated in one piece."""

    def of_lines(lines: Iterable[str]) -> list[Translation]:
        worded = list(filter(has_words, lines))
        found = dict(zip(worded, as_translations(translate(map(unwrapped, worded))), strict=True))
        return [
            found[line].mapped(functools.partial(wrapped_like, line))
            if line in found
            else Translation(line, [Candidate(line, 0.0)])
            for line in lines
        ]

    def of_entries(texts: list[str]) -> list[Translation]:
        spans = {text.strip(): line_spans(text.strip()) for text in texts if not facts_of(text).error}
        found = in_parts(spans, of_lines, primary_language(target_lang))
        return [
            Translation.failed(text, error) if (error := facts_of(text).error) else found[text.strip()]
            for text in texts
        ]

    return Pipeline(of_entries, _ENTRIES_PER_BATCH, keep_going=True)(entries)
