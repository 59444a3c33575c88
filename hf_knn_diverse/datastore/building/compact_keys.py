"""Keys that take less time or less space: extraction in int8, and projection to fewer dimensions."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from hf_knn_diverse import sample
from hf_knn_diverse.corpus import iter_pairs
from hf_knn_diverse.datastore.files.manifest import Manifest
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.kernels.linear import can_pack
from hf_knn_diverse.settings import Precision
from hf_knn_diverse.text import Pair

_FEWEST_PARAMETERS = 20_000_000  # a smaller model is quick in any precision
_MOST_ERROR = 0.005  # of a key in int8, as a share of the keys' variance
_PROBE_PAIRS = 8
_PAIRS_FOR_PROJECTION = 1_000
_KEYS_PER_DIMENSION = 4


def default_precision(
    model: PreTrainedModel, extractor_in: Callable[[str | None], KeyExtractor]
) -> str | None:
    """int8 for an encoder-decoder on an x86 CPU, if a few sentences show that its keys hardly move."""
    if not (model.config.is_encoder_decoder and model.num_parameters() >= _FEWEST_PARAMETERS):
        return None
    if not (exact := extractor_in(None)).engines.fused:
        return None
    pairs = list(iter_pairs(sample.HELD_OUT, "en", "de"))[:_PROBE_PAIRS]
    keys, rounded = (_keys(each, pairs) for each in (exact, extractor_in(Precision.INT8)))
    error = (keys - rounded).square().mean() / keys.var(0).mean()
    return Precision.INT8.value if error < _MOST_ERROR else None


def precision_of(manifest: Manifest, model: PreTrainedModel) -> str | None:
    """For more keys of a store: the build's, where this machine has it."""
    runs_here = manifest.precision != Precision.INT8 or can_pack(next(model.parameters()))
    return manifest.precision if runs_here else None


def principal_components(extractor: KeyExtractor, pairs: Sequence[Pair], width: int) -> dict[str, Tensor]:
    """The `mean` of some pairs' keys, and the `matrix` of their `width` main directions."""
    keys = _keys(extractor, pairs[:: len(pairs) // _PAIRS_FOR_PROJECTION + 1])
    if len(keys) < _KEYS_PER_DIMENSION * width:
        raise UserError(
            f"There are too few pairs to reduce their keys to {width} dimensions. Leave that out."
        )
    directions = torch.linalg.eigh(keys.T.cov().double()).eigenvectors[:, -width:]
    return {"mean": keys.mean(0), "matrix": directions.flip(1).float().contiguous()}


def _keys(extractor: KeyExtractor, pairs: Sequence[Pair]) -> Tensor:
    keys = [each.keys for each in extractor.extract(pairs) if each]
    return torch.cat(keys).float() if keys else torch.empty(0)
