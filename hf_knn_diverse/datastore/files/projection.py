"""The projection of a store whose keys have fewer dimensions than the model's states."""

from collections.abc import Mapping

from torch import Tensor


def projected(states: Tensor, projection: Mapping[str, Tensor]) -> Tensor:
    """In the states' own type. An empty projection changes nothing."""
    if not projection:
        return states
    return ((states.float() - projection["mean"]) @ projection["matrix"]).to(states.dtype)
