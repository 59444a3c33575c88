"""The methods that `compare` runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from hf_knn_diverse.datastore.store import Datastore
from hf_knn_diverse.experiments.levels import DIVERSITY, at_level
from hf_knn_diverse.presets import PAPER_METHOD, PERTURBATIONS
from hf_knn_diverse.settings import Search

_TABLE_LEVEL = 0.5


@dataclass(frozen=True)
class System:
    name: str
    options: dict[str, Any]  # for the translator
    curve: str | None = None  # the line of the plot that it lies on


def fixed_rule(store: Datastore, preset: str | None = None, **given: Any) -> dict[str, Any]:
    """The paper's k, weight and temperature: as given, or from a preset, or tuned, or else common values."""
    if preset:
        return {"preset": preset, **given}
    common = {"k": 64, "weight": 0.7, "temperature": float(f"{store.calibration.scale / 100:.2g}")}
    tuned = {
        name: value for name, value in store.settings.items() if name in common and "weight" in store.settings
    }
    return common | tuned | given


def systems(store: Datastore, rule: dict[str, Any], levels: Sequence[float] = ()) -> list[System]:
    """The paper's seven, sampling, and ours. Each of `levels` adds a point to every curve."""
    paper = {"tuned": False, **PAPER_METHOD}
    knn = paper | rule

    def perturbed(kind: str) -> dict[str, Any]:
        return {"perturbation": kind} if "preset" in rule else at_level(kind, _TABLE_LEVEL, store)

    table = [
        System("Beam search", paper | {"search": Search.BEAM, "weight": 0}),
        System("DBS", paper | {"weight": 0}),
        System("kNN", knn | {"search": Search.BEAM}),
        System("kNN + DBS", knn),
        *(System(f"kNN + DBS + {kind}", knn | perturbed(kind), kind) for kind in PERTURBATIONS),
        System("kNN + sampling", knn | {"search": Search.SAMPLE}),
        System("kNN + sampling + randomized", knn | {"search": Search.SAMPLE} | perturbed("randomized")),
        System("Calibrated kNN", paper | {"search": Search.BEAM, "exact_matches": False}),
        System("Default", {"exact_matches": False}, DIVERSITY),
    ]
    return table + [
        System(
            f"{system.name} at {level:g}", system.options | at_level(system.curve, level, store), system.curve
        )
        for system in table
        if system.curve
        for level in levels
    ]
