"""One scale, from 0 to 1, for each way of adding diversity."""

import math
from typing import Any

from hf_knn_diverse.datastore.store import Datastore
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.presets import PERTURBATIONS

DIVERSITY = "diversity"


def at_level(kind: str, level: float, store: Datastore) -> dict[str, Any]:
    """Translator options. Level 1 of static noise is as long as the distance between two random keys."""
    length = math.sqrt(store.calibration.scale)
    sizes = {
        "static": (level * length, level * length / 20),
        "adaptive": (5 * level / length, 2 * level / length),  # it multiplies squared distances
        "randomized": (1 + 4 * level,),
    }
    if kind == DIVERSITY:
        return {DIVERSITY: round(level, 4)}
    if kind not in sizes:
        raise UserError(f"The perturbation must be one of {', '.join(PERTURBATIONS)}, not {kind!r}.")
    return {"perturbation": f"{kind}:{','.join(f'{size:.4g}' for size in sizes[kind])}"}
