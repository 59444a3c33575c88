"""The metrics as modules of the `evaluate` library."""

from pathlib import Path
from typing import Any

from hf_knn_diverse.errors import import_extra

EVALUATE_MODULE = str(Path(__file__).with_name("candidate_metrics.py"))


def load(name: str = "all", **options: Any) -> Any:
    """Short for `evaluate.load(EVALUATE_MODULE, name)`, which needs no network."""
    return import_extra("evaluate", "evaluate").load(EVALUATE_MODULE, name, **options)
