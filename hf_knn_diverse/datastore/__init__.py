"""Keys, their files and their index. `Datastore` loads on first use, so reading a manifest needs no torch."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hf_knn_diverse.datastore.store import Datastore

__all__ = ["Datastore"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hf_knn_diverse.datastore.store import Datastore

    return Datastore
