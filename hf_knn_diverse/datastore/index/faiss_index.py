"""The FAISS index: choosing it, training it, and filling it from a store's files.

A store keeps the index trained but empty, and each shard's codes beside that shard. An update therefore
rewrites no more than the shards it touches, and a removed pair leaves no code behind.
"""

import importlib.util
import math
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_knn_diverse.datastore.files.contents import Contents
from hf_knn_diverse.datastore.files.manifest import EXACT, Manifest, damaged
from hf_knn_diverse.datastore.index.inverted_lists import map_inverted_lists
from hf_knn_diverse.errors import UserError

Index = Any  # a faiss.Index; FAISS is imported only where it is used

HOW_TO_INSTALL = "Run: pip install faiss-cpu. On macOS, install both it and pytorch from conda-forge."
EXACT_KEYS = 10_000
_PROBES = 6
_PROBES_OF_OWN_INDEX = 32
_SCANNED_PER_NEIGHBOR = 8
_REDUCED_WIDTH = 256
_TRAINING_KEYS_PER_LIST = 40
_MIN_TRAINING_KEYS = 20_000
_BLOCK_KEYS = 16_384


def has_faiss() -> bool:
    """On macOS, FAISS's wheel and torch's each bring an OpenMP runtime, and the two abort together."""
    spec = importlib.util.find_spec("faiss")
    if spec is None or sys.platform != "darwin":
        return spec is not None
    return not any(Path(spec.origin or "").parent.glob(".dylibs/libomp*"))


def faiss_gpu_count() -> int:
    return importlib.import_module("faiss").get_num_gpus() if has_faiss() else 0


def choose_factory(key_count: int, width: int) -> str:
    if key_count <= EXACT_KEYS:
        return EXACT
    reduced = min(_REDUCED_WIDTH, width // 4 * 4)
    return f"PCAR{reduced},IVF{list_count(key_count)},PQ{reduced // 2}x4fsr"


def list_count(key_count: int) -> int:
    return 2 ** round(math.log2(key_count) / 2)


def new_index(factory: str, width: int) -> Index:
    if not has_faiss():
        raise UserError(f"The index {factory!r} needs FAISS. {HOW_TO_INSTALL}")
    import faiss

    with _refusal(f"make the index {factory!r} for keys of width {width}"):
        return faiss.index_factory(width, factory)


def train(index: Index, shard_keys: Iterable[Tensor], key_count: int) -> Index:
    """Train on an even sample of the keys, which are read one shard at a time."""
    if index.is_trained:
        return index
    wanted = _MIN_TRAINING_KEYS
    if ivf := ivf_of(index):
        wanted = max(wanted, _TRAINING_KEYS_PER_LIST * ivf.nlist)
        ivf.cp.min_points_per_centroid = 1  # or FAISS warns on stderr, out of the logger's reach
    generator = torch.Generator().manual_seed(0)
    sample = [
        keys[torch.randperm(len(keys), generator=generator)[: math.ceil(len(keys) * wanted / key_count)]]
        for keys in shard_keys
    ]
    with _refusal(f"train this index on {key_count:,} keys"):
        index.train(torch.cat(sample).float().numpy())
    return index


def has_codes(index: Index) -> bool:
    """Whether shards keep codes for this kind of index. Other kinds are filled from the keys."""
    import faiss

    ivf = faiss.downcast_index(index.index) if isinstance(index, faiss.IndexPreTransform) else index
    if type(ivf) is faiss.IndexIVFPQFastScan:
        return ivf.bbs == 32
    return type(ivf) in (faiss.IndexIVFPQ, faiss.IndexIVFScalarQuantizer)


def encode(index: Index, keys: Tensor) -> dict[str, Tensor]:
    """Each key's inverted list (keys,) and its code (keys, bytes)."""
    encoded = np.concatenate([index.sa_encode(block) for block in _blocks([keys])])
    list_bytes = ivf_of(index).coarse_code_size()  # a little-endian number before each code
    lists = encoded[:, :list_bytes] @ 256 ** np.arange(list_bytes)
    return {"lists": torch.tensor(lists).int(), "codes": torch.tensor(encoded[:, list_bytes:]).contiguous()}


def serialize(index: Index) -> bytes:
    import faiss

    return faiss.serialize_index(index).tobytes()


def read_trained(contents: Contents) -> Index:
    import faiss

    manifest = contents.manifest
    assert contents.trained_index and manifest.index.file
    path = contents.folder / manifest.index.file.name
    try:
        # An index file can name another file for its lists. From memory, this flag makes that an error.
        index = faiss.deserialize_index(
            np.frombuffer(contents.trained_index, np.uint8), faiss.IO_FLAG_ONDISK_SAME_DIR
        )
    except RuntimeError as error:
        raise damaged(path, f"cannot be read ({_cause(error)})") from error
    if index.ntotal or index.d != manifest.width:
        raise damaged(path, "does not hold what the manifest says")
    return index


def open_index(contents: Contents) -> Index:
    """The index with every key in it, under the key's id."""
    manifest = contents.manifest
    if contents.trained_index:
        index = read_trained(contents)
    else:
        index = train_on(contents, new_index(manifest.index.factory, manifest.width))
    if has_codes(index):
        stored = zip(contents.codes, contents.shards, strict=True)
        map_inverted_lists(ivf_of(index), [codes or encode(index, shard.keys) for codes, shard in stored])
        index.ntotal = manifest.key_count
    else:
        fill(index, contents)
    return index


def search_parameters(index: Index, k: int, automatic: bool) -> Any:
    """How many inverted lists to probe, if the index has any. Where they are short for this k, more are."""
    faiss: Any = importlib.import_module("faiss")  # its type stubs lack the keywords
    if not (ivf := ivf_of(index)):
        return None
    if isinstance(index, faiss.IndexRefine):
        inner = search_parameters(faiss.downcast_index(index.base_index), k, automatic)
        return faiss.IndexRefineSearchParameters(k_factor=index.k_factor, base_index_params=inner)
    enough = math.ceil(_SCANNED_PER_NEIGHBOR * k * ivf.nlist / ivf.ntotal)
    return faiss.SearchParametersIVF(nprobe=max(_PROBES if automatic else _PROBES_OF_OWN_INDEX, enough))


def train_on(contents: Contents, index: Index) -> Index:
    return train(index, (shard.keys for shard in contents.shards), contents.manifest.key_count)


def fill(index: Index, contents: Contents) -> None:
    with _refusal("add the keys to this index"):
        for block in _blocks(shard.keys for shard in contents.shards):
            index.add(block)


def factory_for(manifest: Manifest) -> str:
    return (
        choose_factory(manifest.key_count, manifest.width)
        if manifest.index.automatic
        else manifest.index.factory
    )


def ivf_of(index: Index) -> Any:
    import faiss

    ivf = faiss.try_extract_index_ivf(index)
    return ivf and faiss.downcast_index(ivf)


def _blocks(shard_keys: Iterable[Tensor]) -> Iterator[np.ndarray]:
    return (block.float().numpy() for keys in shard_keys for block in keys.split(_BLOCK_KEYS))


@contextmanager
def _refusal(action: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise UserError(f"FAISS cannot {action}: {_cause(error)}. Choose another index, or none.") from error


def _cause(error: RuntimeError) -> str:
    """FAISS's message without the C++ signature and line."""
    return str(error).strip().rpartition("failed: ")[2].rpartition(".cpp:")[2].lstrip("0123456789: ")
