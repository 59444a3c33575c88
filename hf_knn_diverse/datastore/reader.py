"""Searching one version of a store: by decoder states, and by text."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from hf_knn_diverse.checks.terms import Terms
from hf_knn_diverse.datastore.examples import Examples
from hf_knn_diverse.datastore.files.contents import Contents
from hf_knn_diverse.datastore.files.manifest import Manifest
from hf_knn_diverse.datastore.index.search import Searcher
from hf_knn_diverse.retrieval.gate.calibration import Calibration
from hf_knn_diverse.retrieval.gate.vocabulary import Vocabulary
from hf_knn_diverse.retrieval.neighbors import Neighbors
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.closest_matches import ClosestMatches, word_numbers
from hf_knn_diverse.text.occurrences import newest_first, translation_among
from hf_knn_diverse.text.source_text import normalized, with_margins_of
from hf_knn_diverse.text.spelling import translation_by_spelling
from hf_knn_diverse.tokenization.task import Task

_PAIRS_LIKE_A_SOURCE = 16
_MOST_PAIRS_IN_TEXT_INDEX = 100_000  # it is built at first use, in about 15 µs a pair


class StoreReader:
    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._searcher = Searcher(contents)
        self._examples: Examples | None = None
        vars(self).pop("_text_index", None)  # of the version before

    @property
    def manifest(self) -> Manifest:
        return self._contents.manifest

    @property
    def model_id(self) -> str:
        return self.manifest.model_id

    @property
    def task(self) -> Task:
        return self.manifest.task

    @property
    def key_layer(self) -> str:
        return self.manifest.key_layer

    @property
    def pair_count(self) -> int:
        return self.manifest.pair_count

    @property
    def key_count(self) -> int:
        return self.manifest.key_count

    @property
    def calibration(self) -> Calibration:
        return Calibration.from_dict(self.manifest.calibration)

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(**self.manifest.vocabulary)

    @property
    def end_token(self) -> int:
        """The value of each passage's last key."""
        return int(self._contents.values.numpy()[-2:][0])

    @property
    def terms(self) -> Terms:
        return Terms(self.manifest.terms)

    @property
    def confidence_coefficients(self) -> Sequence[float]:
        """Empty for a store that is too small to fit its own."""
        return self.manifest.confidence

    @property
    def settings(self) -> dict[str, Any]:
        """Tuned decoding settings, as given to `save_settings`."""
        return dict(self.manifest.settings)

    def examples(
        self, sources: Sequence[str], count: int | None = None, most_similarity: float = 1.0
    ) -> list[list[Pair]]:
        """For each source, the stored pairs that its prompt shows. A translation model is shown none."""
        count = self.manifest.examples if count is None else count * self.task.takes_examples
        if count and not self._examples:
            self._examples = Examples(self.pairs(self._visible_pairs()))
        return (
            self._examples(sources, count, most_similarity=most_similarity)
            if self._examples
            else [[] for _ in sources]
        )

    def prompt(self, source: str) -> str:
        """The model's input for a source, as the keys had it."""
        return self.task.prompt(source, *self.examples([source]))

    def search(self, queries: Tensor, k: int) -> Neighbors:
        """The k nearest keys of each row, with exact squared L2 distances, on the device of the queries."""
        return self._searcher(queries, k)

    def predictions_at(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """The token that the model found likeliest at each key, and its log-probabilities there.

        Those are (..., 2): of the key's value, and of that token.
        """
        return self._searcher.predictions_at(ids)

    def pair_of(self, ids: Tensor) -> Tensor:
        """The number of the pair that each key came from; -1 for the id -1."""
        return self._contents.pair_of(ids)

    def pairs(self, numbers: Iterable[int] | None = None) -> list[Pair]:
        """The pairs with these numbers, or all of them, oldest first."""
        return self._contents.pairs(range(self.pair_count) if numbers is None else numbers)

    def targets_of(self, source: str) -> list[str]:
        """The stored translations of exactly this source, newest first."""
        return list(dict.fromkeys(target for target, _ in newest_first(self._pairs_with(source))))

    def translation_of(self, source: str) -> str | None:
        """The newest stored one, also for a sentence of a stored paragraph, or in another spelling.

        It has the space around `source`. A document's entry gets the one for its context and plural form.
        """
        if pairs := self._pairs_with(source):
            return translation_among(pairs, source)
        text = normalized(source).strip()
        passages = self._contents.passages_spelled_like(text)[::-1]
        exact = (target for stored, target in passages if stored == text)
        respelled = (translation_by_spelling(text, *passage) for passage in passages)
        target = next(filter(None, itertools.chain(exact, respelled)), None)
        return target and with_margins_of(source, target)

    def targets_with(self, token: int, most: int) -> list[str]:
        """The newest targets that hold a token."""
        numbers = self.pair_of((self._contents.values[:-1] == token).nonzero()[:, 0]).unique()
        return [normalized(target) for _, target in self.pairs(numbers[-most:].tolist())]

    def commonest_passages(self, ids: Sequence[int], count: int) -> list[Pair]:
        """The pairs, or sentences of pairs, that most of these keys came from."""
        numbers = self._contents.passage_ends.numpy().searchsorted([i for i in ids if i >= 0], side="right")
        return self._contents.passages([number for number, _ in Counter(numbers.tolist()).most_common(count)])

    def commonest_pairs(self, ids: Sequence[int], count: int) -> list[Pair]:
        """The whole pairs that most of these keys came from."""
        numbers = self.pair_of(torch.tensor([i for i in ids if i >= 0], dtype=torch.long))
        return self.pairs([number for number, _ in Counter(numbers.tolist()).most_common(count)])

    def pairs_like(self, sources: Sequence[str]) -> list[list[Pair]]:
        """For each source, a few stored pairs with much the same words. Only the newest are indexed."""
        if not sources:
            return []
        numbers, closest = self._text_index
        found = closest(map(word_numbers, sources))
        return [self.pairs(numbers[row] for row, _ in its[:_PAIRS_LIKE_A_SOURCE]) for its in found]

    def tokens_after(self, ids: Tensor, n: int) -> Tensor:
        """(ids, n): the value of each key and of the keys that follow it; -1 past the end of its pair."""
        return self._contents.tokens_after(ids, n)

    def _visible_pairs(self) -> Sequence[int]:
        return range(self.pair_count)

    @cached_property
    def _text_index(self) -> tuple[Sequence[int], ClosestMatches]:
        numbers = self._visible_pairs()[::-1][:_MOST_PAIRS_IN_TEXT_INDEX]  # of equal sources, the newest wins
        return numbers, ClosestMatches([word_numbers(source) for source, _ in self.pairs(numbers)])

    def _pairs_with(self, source: str) -> list[Pair]:
        return list(self._contents.with_source(normalized(source).strip()).values())
