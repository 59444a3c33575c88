"""Translating segments: as stored if they are, and otherwise line by line and sentence by sentence."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from hf_knn_diverse.checks.flags import Flag
from hf_knn_diverse.results import Candidate, Translation
from hf_knn_diverse.settings import Settings
from hf_knn_diverse.text import Span
from hf_knn_diverse.text.accelerators import without_accelerator
from hf_knn_diverse.text.lengths import length_of
from hf_knn_diverse.text.lines import line_spans, unwrapped, wrapped_like
from hf_knn_diverse.text.placeholders import masked
from hf_knn_diverse.text.sentences import clause_spans, sentence_spans
from hf_knn_diverse.text.source_text import normalized, with_margins_of
from hf_knn_diverse.text.tags import nested_like
from hf_knn_diverse.translation.labels import with_labels_translated
from hf_knn_diverse.translation.messages import translate_messages
from hf_knn_diverse.translation.paragraphs import Translate, in_parts
from hf_knn_diverse.translation.review import reviewed
from hf_knn_diverse.translation.stores import Store

_LONGEST_SENTENCE = 400  # letters, or about 70 words; beyond that, models drop clauses too short to notice
_RETRY_SHARE = 0.7  # of a failed sentence's length, for the longest of its parts
_LONG_SENTENCE = 150


class SentenceTranslator(Protocol):
    """What a model must offer. Each package has one."""

    languages: tuple[str, str]  # primary ones, such as `de`

    def __call__(
        self, sources: Sequence[str], stored: Sequence[str | None], settings: Settings
    ) -> list[Translation]:
        """The sources are distinct. A `stored` translation comes first."""


class SegmentTranslator:
    """Each stage looks a text up in the store before it splits it. A stored translation then comes first."""

    def __init__(self, lists: SentenceTranslator, store: Store | None, settings: Settings) -> None:
        self._lists, self._settings = lists, settings
        self._store = store
        self._source_lang, self._target_lang = lists.languages

    def __call__(self, segments: Sequence[str]) -> list[Translation]:
        """Segments as a user gives them, which may be `SourceText`."""
        stored = list(map(self._stored, segments))
        wanted = [segment for segment, its in zip(segments, stored, strict=True) if self._is_searched(its)]
        found, results = iter(translate_messages(wanted, self._texts, self._target_lang)), []
        for segment, target in zip(segments, stored, strict=True):
            made = next(found) if self._is_searched(target) else Translation(segment, [])
            made = self._with_stored(made.mapped(partial(with_margins_of, segment)), target)
            results.append(replace(made, source=str(segment)))
        return reviewed(results, self._store)

    def _texts(self, texts: Sequence[str]) -> list[Translation]:
        found = self._in_parts({text: line_spans(text) for text in texts}, self._lines)
        return [found[text] for text in texts]

    def _lines(self, lines: Sequence[str]) -> list[Translation]:
        """A line that was wrapped by hand is translated in one piece, and wrapped again."""
        stored = {line: self._stored(line) for line in lines if unwrapped(line) != line}
        joined = {line: unwrapped(line) for line in lines if self._is_searched(stored.get(line))}
        if self._settings.split_sentences:
            spans = {text: sentence_spans(text, self._source_lang) for text in joined.values()}
            found = self._in_parts(spans, self._sentences)
        else:
            found = self._in_parts({text: [(0, len(text))] for text in joined.values()}, self._whole)
        results = {line: found[text] for line, text in joined.items()}
        for line, target in stored.items():
            made = results.get(line, Translation(line, [])).mapped(partial(wrapped_like, line))
            results[line] = self._with_stored(made, target)
        return [results[line] for line in lines]

    def _sentences(self, sentences: Sequence[str]) -> list[Translation]:
        """One that is very long goes clause by clause, and so does one that fails as a whole."""
        clauses = {sentence: clause_spans(sentence, _LONGEST_SENTENCE) for sentence in sentences}
        found = self._in_parts(clauses, self._whole)
        shorter = {sentence: _in_halves(sentence) for sentence in found if _may_be_too_long(found[sentence])}
        shorter = {sentence: spans for sentence, spans in shorter.items() if spans != clauses[sentence]}
        for sentence, again in self._in_parts(shorter, self._whole).items():
            if not again.error and again.candidates[0].faults < found[sentence].candidates[0].faults:
                found[sentence] = again
        return [found[sentence] for sentence in sentences]

    def _in_parts(self, spans: dict[str, list[Span]], translate: Translate) -> dict[str, Translation]:
        stored = {text: self._stored(text) for text in spans if len(spans[text]) > 1}
        wanted = {text: its for text, its in spans.items() if self._is_searched(stored.get(text))}
        found = in_parts(wanted, translate, self._target_lang)
        return {
            text: self._with_stored(found.get(text, Translation(text, [])), stored.get(text))
            for text in spans
        }

    def _whole(self, sources: Sequence[str]) -> list[Translation]:
        stored = {source: self._stored(source) for source in sources}
        # Given no words, a model invents some.
        wanted = [x for x in stored if any(map(str.isalpha, masked(x))) and self._is_searched(stored[x])]
        lists = self._lists(wanted, [stored[each] for each in wanted], self._settings)
        found = dict(zip(wanted, map(self._checked, lists), strict=True))
        results = [
            found.get(source) or Translation(source, [Candidate(target or source, 0.0, stored=bool(target))])
            for source, target in stored.items()
        ]
        labels = SegmentTranslator(
            self._lists, self._store, replace(self._settings, n=1, beams=None, groups=None)
        )
        return with_labels_translated(results, labels)

    def _checked(self, translation: Translation) -> Translation:
        """With its tags nested, and a flag on each candidate that lacks a term."""
        source, glossary = translation.source, self._settings.glossary
        if "</" in source:
            translation = translation.mapped(partial(nested_like, source))
        if translation.error or not (terms := glossary and glossary.terms_in(source)):
            return translation
        candidates = [
            replace(each, flags=(*each.flags, Flag.TERM.value))
            if glossary.missing(terms, each.text)
            else each
            for each in translation.candidates
        ]
        return replace(translation, candidates=candidates)

    def _stored(self, source: str) -> str | None:
        """A stored translation does not count if it goes against the glossary."""
        target = (
            self._store.translation_of(source) if self._store and self._settings.uses_exact_matches else None
        )
        if target is None or not (glossary := self._settings.glossary):
            return target
        plain_source, plain_target = without_accelerator((normalized(source), target))
        return None if glossary.missing(glossary.terms_in(plain_source), plain_target) else target

    def _is_searched(self, stored: str | None) -> bool:
        return stored is None or self._settings.n > 1

    def _with_stored(self, made: Translation, target: str | None) -> Translation:
        if target is None:
            return made
        others = [each for each in made.candidates if not made.error and each.text.strip() != target.strip()]
        others = [replace(each, stored=False) for each in others][: self._settings.n - 1]
        return replace(made, candidates=[Candidate(target, 0.0, stored=True), *others], error=None)


def _in_halves(sentence: str) -> list[Span]:
    return clause_spans(sentence, _RETRY_SHARE * min(length_of(sentence), _LONGEST_SENTENCE))


def _may_be_too_long(translation: Translation) -> bool:
    """Whether the sentence's length may be what its best candidate failed at."""
    flags = set(translation.candidates[0].flags) - {Flag.CHARACTER, Flag.TERM}
    return Flag.OMISSION in flags or (bool(flags) and length_of(translation.source) >= _LONG_SENTENCE)
