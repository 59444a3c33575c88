"""The perturbations of Nishida et al., drawn anew for each beam at each step."""

import math
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor
from torch.nn.functional import normalize

from hf_knn_diverse.retrieval.lookup import Lookup
from hf_knn_diverse.retrieval.neighbors import Neighbors
from hf_knn_diverse.settings import check_range


class Perturbation(Protocol):
    def __call__(self, lookup: Lookup) -> Neighbors:
        """The neighbours that vote for each beam. Take random numbers from `lookup`, so that seeds work."""
        ...


@dataclass(frozen=True)
class StaticNoise:
    """Moves the query in a random direction, by a length drawn from N(mean, std²). Two searches."""

    mean: float
    std: float

    def __post_init__(self) -> None:
        _check_at_least(0, mean=self.mean, std=self.std)

    def __call__(self, lookup: Lookup) -> Neighbors:
        return _search_with_noise(lookup, self.mean, self.std)


@dataclass(frozen=True)
class AdaptiveNoise:
    """Static noise scaled by the largest of the k squared distances, and by their spread. Two searches."""

    mean_scale: float
    std_scale: float

    def __post_init__(self) -> None:
        _check_at_least(0, mean_scale=self.mean_scale, std_scale=self.std_scale)

    def __call__(self, lookup: Lookup) -> Neighbors:
        distances = lookup.neighbors(lookup.k).distances.nan_to_num(posinf=math.nan)
        largest = distances.nan_to_num().amax(1, keepdim=True)
        spread = (distances - distances.nanmean(1, keepdim=True)).square().nanmean(1, keepdim=True).sqrt()
        return _search_with_noise(lookup, self.mean_scale * largest, self.std_scale * spread)


@dataclass(frozen=True)
class RandomizedKNN:
    """Keeps k of the nearest `ratio * k` neighbours, uniformly at random. One search."""

    ratio: float

    def __post_init__(self) -> None:
        _check_at_least(1, ratio=self.ratio)

    def __call__(self, lookup: Lookup) -> Neighbors:
        pool = lookup.neighbors(math.floor(self.ratio * lookup.k))
        lots = lookup.uniform(pool.ids.shape[1]).masked_fill(pool.ids < 0, -1)
        return pool.gather(lots.topk(lookup.k, sorted=False).indices.sort().values)


BUILT_IN = (StaticNoise, AdaptiveNoise, RandomizedKNN)


def _search_with_noise(lookup: Lookup, mean: float | Tensor, std: float | Tensor) -> Neighbors:
    queries = lookup.queries
    direction = normalize(lookup.normal(queries.shape[1]), dim=1)
    return lookup.search(queries + (mean + std * lookup.normal(1)) * direction)


def _check_at_least(least: float, **settings: float) -> None:
    for name, value in settings.items():
        check_range(f"The perturbation's {name}", float(value), least)
