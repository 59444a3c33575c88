"""Searching sentences for lists of candidates. A doubtful list gets a second opinion from the model alone."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from hf_knn_diverse.checks.flags import Flag, SourceCheck
from hf_knn_diverse.datastore.store import Datastore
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
from hf_knn_diverse.translation.lost_characters import LostCharacters

_MATCHES_TO_COMPARE = 3
_FEW = 6  # candidates, for a list that lacks at most half as many


class SentenceLists:
    def __init__(self, searcher: BatchSearch, store: Datastore | None, lost: LostCharacters) -> None:
        self._searcher, self._store, self._lost = searcher, store, lost
        task = searcher.codec.task
        self.languages = primary_language(task.source_lang), primary_language(task.target_lang)

    def __call__(
        self, sources: Sequence[str], stored: Sequence[str | None], settings: Settings, fills_up: bool = True
    ) -> list[Translation]:
        """A `stored` translation comes first, and counts as certain. The sources are distinct."""
        if not sources:
            return []
        prepared = dict(zip(sources, self._searcher.prepare(sources, settings), strict=True))
        results = {
            source: self._too_long(source, its) for source, its in prepared.items() if not its.most_new_tokens
        }
        fitting = [
            (source, target) for source, target in zip(sources, stored, strict=True) if source not in results
        ]
        sentences = [prepared[source] for source, _ in fitting]
        found = self._searcher(sentences, settings)
        choices = {}
        for (source, target), sentence, its in zip(fitting, sentences, found, strict=True):
            check = self._check(source, its.nearest_keys) if settings.keeps_meaning else None
            candidates = self._candidates(source, sentence, its.hypotheses, settings)
            choices[source] = Choice(candidates, target, check, settings)

        doubtful = {source: choice for source, choice in choices.items() if choice.doubts}
        opinions = self._second_opinions(doubtful, settings) if self._retrieves(settings) else {}
        for source, choice in doubtful.items():
            choice.settle_doubts(opinions.get(source))
        for choice in choices.values():
            choice.add_alternatives()
        if fills_up and settings.keeps_meaning:
            self._fill_up({source: choice for source, choice in choices.items() if choice.missing}, settings)
        for source, choice in choices.items():
            results[source] = Translation(source, choice.listed, tuple(prepared[source].unknown_characters))
        return [results[source] for source in sources]

    def _too_long(self, source: str, sentence: Sentence) -> Translation:
        return Translation.failed(
            source,
            f"({source[:30]!r}...) has {len(sentence.ids):,} tokens, too many for the model's "
            f"{position_limit(self._searcher.model):,} positions. Split it into shorter sentences.",
        )

    def _retrieves(self, settings: Settings) -> bool:
        return self._store is not None and settings.weight != 0

    def _check(self, source: str, nearest_keys: list[int]) -> SourceCheck:
        if not self._store or not nearest_keys:
            return SourceCheck(source, *self.languages)
        matches = self._store.commonest_passages(nearest_keys, _MATCHES_TO_COMPARE)
        return SourceCheck(source, *self.languages, matches, self._store.terms)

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
        alone = replace(
            settings, n=n, search=Search.SPREAD, beams=beams, groups=None, weight=0, keep_meaning=True
        )
        return {each.source: each.candidates for each in self(sources, [None] * len(sources), alone, False)}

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
        if settings.search != Search.SPREAD:
            usable = iter(sorted(usable, key=lambda each: (each.truncated, -each.score)))
        # A search can run out of room in the middle of a placeholder, and end with nothing.
        yield next(itertools.chain(usable, candidates()), Candidate("", -math.inf, truncated=True))
        yield from usable
