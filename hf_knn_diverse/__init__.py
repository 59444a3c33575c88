"""Diverse kNN translation for Hugging Face transformers."""

import importlib
from typing import Any

# Each name is imported on first use, since `--help` must not wait for torch. `__init__.pyi` has their types.
_MODULES = {
    "corpus": ("read_parallel",),
    "datastore.store": ("Datastore",),
    "errors": ("UserError",),
    "explanation.explaining": ("explain",),
    "generation.group_beam_search": ("group_beam_search",),
    "generation.knn_processor": ("KNNLogitsProcessor",),
    "results": ("Candidate", "Match", "Translation"),
    "retrieval.lookup": ("Lookup",),
    "retrieval.perturbations": ("AdaptiveNoise", "Perturbation", "RandomizedKNN", "StaticNoise"),
    "translator": ("DiverseTranslator",),
}
__all__ = [name for names in _MODULES.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
