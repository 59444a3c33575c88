"""Translating segments: as stored if they are, and otherwise sentence by sentence."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from hf_knn_diverse.checks.flags import Flag
from hf_knn_diverse.datastore.store import Datastore
from hf_knn_diverse.results import Candidate, Translation
from hf_knn_diverse.settings import Settings
from hf_knn_diverse.text.lengths import length_of
from hf_knn_diverse.text.sentences import Span, clause_spans, has_words, sentence_spans
from hf_knn_diverse.translation.batches import BatchSearch
from hf_knn_diverse.translation.lists import SentenceLists
from hf_knn_diverse.translation.paragraphs import Paragraph

Translate = Callable[[Sequence[str], Settings], list[Translation]]

_LONGEST_SENTENCE = 400  # letters, or about 70 words; beyond that, models drop clauses too short to notice
_RETRY_SHARE = 0.7  # of a failed sentence's length, for the longest of its parts
_LONG_SENTENCE = 150


class SegmentTranslator:
    def __init__(self, searcher: BatchSearch, store: Datastore | None) -> None:
        self._store = store
        self._lists = SentenceLists(searcher, store)
        self._source_lang, self._target_lang = self._lists.languages

    def __call__(self, segments: Sequence[str], settings: Settings) -> list[Translation]:
        """The segments have no space around them."""
        if not settings.split_sentences:
            return self._whole(segments, settings)
        spans = {segment: sentence_spans(segment, self._source_lang) for segment in segments}
        found = self._in_parts(spans, self._sentences, settings)
        return [found[segment] for segment in segments]

    def _sentences(self, sentences: Sequence[str], settings: Settings) -> list[Translation]:
        """One that is very long goes clause by clause, and so does one that fails as a whole."""
        clauses = {sentence: clause_spans(sentence, _LONGEST_SENTENCE) for sentence in sentences}
        found = self._in_parts(clauses, self._whole, settings)
        shorter = {sentence: _in_halves(sentence) for sentence in found if _may_be_too_long(found[sentence])}
        shorter = {sentence: spans for sentence, spans in shorter.items() if spans != clauses[sentence]}
        for sentence, again in self._in_parts(shorter, self._whole, settings).items():
            if not again.error and again.candidates[0].faults < found[sentence].candidates[0].faults:
                found[sentence] = again
        return [found[sentence] for sentence in sentences]

    def _in_parts(
        self, spans: dict[str, list[Span]], translate: Translate, settings: Settings
    ) -> dict[str, Translation]:
        """A text that is stored whole gets that translation first, and its alternatives from its parts."""
        split = (text for text in spans if len(spans[text]) > 1)
        stored = {text: target for text in split if (target := self._stored(text, settings))}
        paragraphs = {
            text: Paragraph.of(text, its, self._target_lang)
            for text, its in spans.items()
            if settings.n > 1 or text not in stored
        }
        parts = list(dict.fromkeys(part for paragraph in paragraphs.values() for part in paragraph.parts))
        of_parts = dict(zip(parts, translate(parts, settings), strict=True))
        found = {text: paragraph.joined(of_parts) for text, paragraph in paragraphs.items()}
        for text, target in stored.items():
            made = found[text] if text in found and not found[text].error else Translation(text, [])
            others = [each for each in made.candidates if each.text != target]
            found[text] = replace(made, candidates=[Candidate(target, 0.0), *others][: settings.n])
        return found

    def _whole(self, sources: Sequence[str], settings: Settings) -> list[Translation]:
        stored = {source: self._stored(source, settings) for source in sources}
        # Given no words, a model invents some.
        wanted = [each for each in stored if has_words(each) and (settings.n > 1 or not stored[each])]
        found = {
            source: Translation(source, [Candidate(target or source, 0.0)])
            for source, target in stored.items()
        }
        found |= zip(wanted, self._lists(wanted, [stored[each] for each in wanted], settings), strict=True)
        return [found[source] for source in sources]

    def _stored(self, source: str, settings: Settings) -> str | None:
        if not self._store or not settings.uses_exact_matches:
            return None
        return self._store.translation_of(source)


def _in_halves(sentence: str) -> list[Span]:
    return clause_spans(sentence, _RETRY_SHARE * min(length_of(sentence), _LONGEST_SENTENCE))


def _may_be_too_long(translation: Translation) -> bool:
    """Whether the sentence's length may be what its best candidate failed at."""
    flags = translation.candidates[0].flags
    return Flag.OMISSION in flags or (bool(flags) and length_of(translation.source) >= _LONG_SENTENCE)
