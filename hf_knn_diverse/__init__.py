"""Diverse kNN translation for Hugging Face transformers."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hf_knn_diverse.corpus import Candidate, Translation, read_parallel
    from hf_knn_diverse.datastore import Datastore
    from hf_knn_diverse.decoding.generate import group_beam_search
    from hf_knn_diverse.errors import UserError
    from hf_knn_diverse.explanation.explaining import explain
    from hf_knn_diverse.retrieval.lookup import Lookup
    from hf_knn_diverse.retrieval.perturbations import AdaptiveNoise, Perturbation, RandomizedKNN, StaticNoise
    from hf_knn_diverse.retrieval.processor import KNNLogitsProcessor
    from hf_knn_diverse.translator import DiverseTranslator

__all__ = [
    "AdaptiveNoise",
    "Candidate",
    "Datastore",
    "DiverseTranslator",
    "KNNLogitsProcessor",
    "Lookup",
    "Perturbation",
    "RandomizedKNN",
    "StaticNoise",
    "Translation",
    "UserError",
    "explain",
    "group_beam_search",
    "read_parallel",
]

# Torch takes seconds to import, and `--help` needs none of it.
_MODULES = {
    "corpus": ("Candidate", "Translation", "read_parallel"),
    "datastore": ("Datastore",),
    "decoding.generate": ("group_beam_search",),
    "errors": ("UserError",),
    "explanation.explaining": ("explain",),
    "retrieval.lookup": ("Lookup",),
    "retrieval.perturbations": ("AdaptiveNoise", "Perturbation", "RandomizedKNN", "StaticNoise"),
    "retrieval.processor": ("KNNLogitsProcessor",),
    "translator": ("DiverseTranslator",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
