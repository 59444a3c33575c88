"""Searching sentences for lists of candidates. A doubtful list gets a second opinion from the model alone."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hf_knn_diverse.checks.flags import Flag, SourceCheck
from hf_knn_diverse.models.architectures import position_limit
from hf_knn_diverse.results import Candidate, Translation
from hf_knn_diverse.search.beams import Hypothesis
from hf_knn_diverse.settings import MOST_CANDIDATES, Search, Settings
from hf_knn_diverse.text.languages import primary_language
from hf_knn_diverse.text.placeholders import placeholders_match
from hf_knn_diverse.text.source_text import normalized
from hf_knn_diverse.tokenization.sentence import Sentence
from hf_knn_diverse.translation.batches import BatchSearch
from hf_knn_diverse.translation.choice import Choice
from hf_knn_diverse.translation.forced_terms import more_natural, needs_terms_in_source
from hf_knn_diverse.translation.lost_characters import LostCharacters
from hf_knn_diverse.translation.stores import Store

_MATCHES_TO_COMPARE = 3
_RELATED = 4  # stored pairs, among which the closest match is looked for
_MOST_SIMILAR_IN_SECOND_OPINION = 0.6
_FEW = 6  # candidates, for a list that lacks at most half as many


class SentenceLists:
    def __init__(self, searcher: BatchSearch, store: Store | None, lost: LostCharacters) -> None:
        self._searcher, self._store, self._lost = searcher, store, lost
        task = searcher.codec.task
        self.languages = primary_language(task.source_lang), primary_language(task.target_lang)

    def __call__(
        self, sources: Sequence[str], stored: Sequence[str | None], settings: Settings
    ) -> list[Translation]:
        results = self._searched(sources, stored, settings)
        if not (glossary := settings.glossary):
            return results
        again = [each.source for each in results if needs_terms_in_source(each, glossary, settings.n)]
        others = self._searched(again, [None] * len(again), replace(settings, glossary=glossary.in_source()))
        of_source = dict(zip(again, others, strict=True))
        return [more_natural(each, of_source.get(each.source), glossary, settings.n) for each in results]

    def _searched(
        self,
        sources: Sequence[str],
        stored: Sequence[str | None],
        settings: Settings,
        is_second: bool = False,
    ) -> list[Translation]:
        """A `stored` translation comes first, and counts as certain. The sources are distinct.

        A search that `is_second` serves another's lists. It sees no example that a model might just copy.
        """
        if not sources:
            return []
        most_similarity = _MOST_SIMILAR_IN_SECOND_OPINION if is_second else 1.0
        prepared = dict(zip(sources, self._searcher.prepare(sources, settings, most_similarity), strict=True))
        results = {
            source: self._too_long(source, its) for source, its in prepared.items() if not its.most_new_tokens
        }
        fitting = [
            (source, target) for source, target in zip(sources, stored, strict=True) if source not in results
        ]
        sentences = [prepared[source] for source, _ in fitting]
        found = self._searcher(sentences, settings)
        choices, related = {}, {}
        for (source, target), sentence, its in zip(fitting, sentences, found, strict=True):
            check = self._check(source, its.nearest_keys, settings) if settings.keeps_meaning else None
            candidates = self._candidates(source, sentence, its.hypotheses, settings)
            choices[source] = Choice(candidates, target, check, settings)
            related[source] = (
                self._store.commonest_pairs(its.nearest_keys, _RELATED)
                if self._store and its.nearest_keys
                else ()
            )

        if (glossary := settings.glossary) and not glossary.is_in_source:  # these are searched again anyway
            for source, choice in list(choices.items()):
                if glossary.missing(glossary.terms_in(source), choice.listed[0].text):
                    results[source] = Translation(source, choices.pop(source).listed, related=related[source])

        doubtful = {source: choice for source, choice in choices.items() if choice.doubts}
        opinions = (
            self._second_opinions(doubtful, settings) if self._retrieves(settings) and not is_second else {}
        )
        for source, choice in doubtful.items():
            choice.settle_doubts(opinions.get(source))
        for choice in choices.values():
            choice.add_alternatives()
        if not is_second and settings.keeps_meaning:
            self._fill_up({source: choice for source, choice in choices.items() if choice.missing}, settings)
        for source, choice in choices.items():
            unknown = tuple(prepared[source].unknown_characters)
            results[source] = Translation(source, choice.listed, unknown, related=related[source])
        return [results[source] for source in sources]

    def _too_long(self, source: str, sentence: Sentence) -> Translation:
        return Translation.failed(
            source,
            f"({source[:30]!r}...) has {len(sentence.ids):,} tokens, too many for the model's "
            f"{position_limit(self._searcher.model):,} positions. Split it into shorter sentences.",
        )

    def _retrieves(self, settings: Settings) -> bool:
        return self._store is not None and settings.weight != 0

    def _check(self, source: str, nearest_keys: list[int], settings: Settings) -> SourceCheck:
        as_read = settings.glossary and settings.glossary.as_read(source)
        if not self._store or not nearest_keys:
            return SourceCheck(source, *self.languages, as_read=as_read)
        matches = self._store.commonest_passages(nearest_keys, _MATCHES_TO_COMPARE)
        return SourceCheck(source, *self.languages, matches, self._store.terms, as_read)

    def _second_opinions(self, doubtful: dict[str, Choice], settings: Settings) -> dict[str, Candidate]:
        """The model translates the old source of each edit too, which shows what the edit must change."""
        edits = {source: edit for source, choice in doubtful.items() if (edit := choice.ignored_edit)}
        asked = list(dict.fromkeys([*doubtful, *(edit.match[0] for edit in edits.values())]))
        beams = min(settings.beam_count, Settings().beam_count)
        opinions = {source: its[0] for source, its in self._model_alone(asked, settings, 1, beams).items()}
        for source, edit in edits.items():
            edit.expect(opinions[edit.match[0]].text, opinions[source].text)
        return opinions

    def _fill_up(self, short: dict[str, Choice], settings: Settings) -> None:
        """Lists that lost candidates to the checks take more from a search of the model alone."""
        by_size: defaultdict[int, list[str]] = defaultdict(list)
        for source, choice in short.items():
            takes_few = choice.missing <= _FEW / 2 and self._retrieves(settings)
            by_size[_FEW if takes_few else 2 * settings.n + _FEW].append(source)
        for n, sources in by_size.items():
            for source, more in self._model_alone(sources, settings, min(n, MOST_CANDIDATES), None).items():
                short[source].add_alternatives(more)

    def _model_alone(
        self, sources: Sequence[str], settings: Settings, n: int, beams: int | None
    ) -> dict[str, Sequence[Candidate]]:
        glossary = settings.glossary and settings.glossary.in_source()
        alone = replace(
            settings,
            glossary=glossary,
            n=n,
            search=Search.SPREAD,
            beams=beams,
            groups=None,
            weight=0,
            keep_meaning=True,
        )
        return {
            each.source: each.candidates
            for each in self._searched(sources, [None] * len(sources), alone, True)
        }

    def _candidates(
        self, source: str, sentence: Sentence, found: list[Hypothesis], settings: Settings
    ) -> Iterator[Candidate]:
        """At least one, the likeliest first. They are made lazily, since most spares are never needed."""

        def candidates() -> Iterator[Candidate]:
            texts = (self._searcher.codec.decode_translation(each.tokens) for each in found)
            for each, (text, is_sure) in zip(found, self._lost.recovered(sentence.text, texts), strict=True):
                score, flags = (
                    each.mean_log_prob(sentence.source_length, settings.length_penalty),
                    () if is_sure else (Flag.CHARACTER.value,),
                )
                yield Candidate(normalized(sentence.stand_ins.restore(text)), score, each.truncated, flags)

        usable = candidates()
        if settings.keep_placeholders:
            usable = (each for each in usable if placeholders_match(source, each.text))
        if (glossary := settings.glossary) and (terms := glossary.terms_in(source)):
            usable = (each for each in usable if not glossary.missing(terms, each.text))
        if settings.search != Search.SPREAD:
            usable = iter(sorted(usable, key=lambda each: (each.truncated, -each.score)))
        # A search can run out of room in the middle of a placeholder, and end with nothing.
        yield next(itertools.chain(usable, candidates()), Candidate("", -math.inf, truncated=True))
        yield from usable
