"""Calibrating confidence: some of a store's own pairs are hidden from it, translated, and scored."""

import random
from collections.abc import Sequence

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from hf_knn_diverse.checks.confidence import DEFAULT_COEFFICIENTS, Evidence
from hf_knn_diverse.datastore.files.contents import Contents
from hf_knn_diverse.datastore.reader import StoreReader
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.retrieval.neighbors import Neighbors
from hf_knn_diverse.settings import Settings
from hf_knn_diverse.translation.batches import BatchSearch
from hf_knn_diverse.translation.lists import SentenceLists
from hf_knn_diverse.translation.lost_characters import LostCharacters
from hf_knn_diverse.translation.segments import SegmentTranslator

_FEWEST_PAIRS, _MOST_PAIRS = 20, 128
_STORED_PER_HIDDEN = 10
_LONGEST_SOURCE = 500  # characters
_SPARE_NEIGHBORS = 16
_PRIOR_STRENGTH = 0.5


class _Hiding(StoreReader):
    """A store that does not find some of its pairs."""

    def __init__(self, contents: Contents, numbers: Sequence[int]) -> None:
        super().__init__(contents)
        self._hidden = torch.tensor(numbers)

    def _visible_pairs(self) -> Sequence[int]:
        return np.setdiff1d(np.arange(self.pair_count), self._hidden).tolist()

    def search(self, queries: Tensor, k: int) -> Neighbors:
        found = super().search(queries, k + _SPARE_NEIGHBORS)
        return found.without(torch.isin(self.pair_of(found.ids.cpu()), self._hidden)).nearest(k)


def fit_confidence(contents: Contents, extractor: KeyExtractor) -> list[float]:
    """Nothing, for a store of too few pairs."""
    from sacrebleu import CHRF

    count = contents.manifest.pair_count
    numbers = random.Random(1).sample(range(count), min(count // _STORED_PER_HIDDEN, _MOST_PAIRS))
    pairs = [pair for pair in contents.pairs(numbers) if len(pair[0]) <= _LONGEST_SOURCE]
    if len(pairs) < _FEWEST_PAIRS:
        return []
    store, codec = _Hiding(contents, numbers), extractor.codec
    lost = LostCharacters(codec, lambda: (target for _, target in pairs), extractor.log_likelihoods)
    lists = SentenceLists(BatchSearch(extractor.model, codec, store), store, lost)
    results = SegmentTranslator(lists, store, Settings(beams=1, exact_matches=False))([x for x, _ in pairs])
    done = [(each, target) for each, (_, target) in zip(results, pairs, strict=True) if not each.error]
    similar = zip(done, store.pairs_like([each.source for each, _ in done]), strict=True)
    features = np.array(
        [Evidence(x.source, x.match, its).features(x.candidates[0]) for (x, _), its in similar]
    )
    chrf = np.array([CHRF().sentence_score(each.texts[0], [target]).score / 100 for each, target in done])
    return fitted(features, chrf, np.array(DEFAULT_COEFFICIENTS)) if done else []


def fitted(features: np.ndarray, chrf: np.ndarray, prior: np.ndarray) -> list[float]:
    """Logistic regression, with a Gaussian prior."""

    def loss(coefficients: np.ndarray) -> float:
        logits = features @ coefficients
        penalty = _PRIOR_STRENGTH * np.square(coefficients - prior).sum()
        return (np.logaddexp(0, logits) - chrf * logits).sum() + penalty

    return minimize(loss, prior).x.round(2).tolist()
