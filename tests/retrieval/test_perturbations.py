import numpy as np
import pytest
import torch

from hf_knn_diverse import AdaptiveNoise, Lookup, RandomizedKNN, StaticNoise, UserError
from hf_knn_diverse.draws import Draws
from hf_knn_diverse.protocols import Queries
from hf_knn_diverse.retrieval.neighbors import Neighbors

BEAMS, WIDTH = 4_000, 16


def lookup_with_one_prefix(k, asked):
    """Neighbour i is at distance i + 1, wherever the query is."""

    def search(queries, k):
        asked.append(queries)
        ids = torch.arange(k).expand(len(queries), k)
        return Neighbors(ids + 1.0, ids, ids)

    draws = Draws([np.random.default_rng(0)], [BEAMS])
    return Lookup(search, k, Queries(torch.zeros(1, WIDTH)), torch.zeros(BEAMS, dtype=torch.long), draws)


@pytest.mark.parametrize(
    ("perturbation", "mean", "std"),
    [(StaticNoise(10, 2), 10, 2), (AdaptiveNoise(2, 0.5), 2 * 5, 0.5 * np.std([1, 2, 3, 4, 5]))],
)
def test_noise_has_the_papers_length_and_no_preferred_direction(perturbation, mean, std):
    asked = []
    perturbation(lookup_with_one_prefix(5, asked))
    lengths = asked[-1].norm(dim=1)
    assert (lengths.mean(), lengths.std()) == pytest.approx((mean, std), rel=0.05)
    assert asked[-1].mean(0).norm() < 0.05 * mean


def test_randomized_knn_keeps_k_of_the_pool_uniformly_after_one_search():
    asked = []
    ids = RandomizedKNN(2.7)(lookup_with_one_prefix(4, asked)).ids
    assert [len(queries) for queries in asked] == [1]
    assert (ids.diff() > 0).all()
    assert (ids.flatten().bincount() / BEAMS).tolist() == pytest.approx([4 / 10] * 10, abs=0.03)


@pytest.mark.parametrize(
    "make", [lambda: StaticNoise(-1, 0), lambda: AdaptiveNoise(1, np.nan), lambda: RandomizedKNN(0.5)]
)
def test_senseless_sizes_are_refused(make):
    with pytest.raises(UserError, match="or more"):
        make()
