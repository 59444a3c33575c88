"""Bringing a store of format version 1 up to date. The model reads its pairs once more."""

import hashlib
import logging
import os
import shutil
import stat
from dataclasses import replace
from pathlib import Path

from hf_knn_diverse.datastore.building.extracting import ShardMaker, write_shards
from hf_knn_diverse.datastore.building.fitting import fit
from hf_knn_diverse.datastore.files.contents import Contents
from hf_knn_diverse.datastore.files.folder import commit, creating, is_snapshot, read_checked
from hf_knn_diverse.datastore.files.manifest import MANIFEST, Manifest
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.errors import UserError

logger = logging.getLogger(__name__)


def upgrade(path: Path, extractor: KeyExtractor) -> Path:
    """The folder of the upgraded store: `path` itself, or a copy in the user's cache if that is read-only.

    The old store stays whole until the new one is, and an interrupted upgrade resumes.
    """
    destination = path if _is_writable(path) else _place_for_a_copy(path)
    with creating(destination, overwrite=True) as folder:
        if (folder / MANIFEST).exists() and not Manifest.read(folder).needs_upgrade:
            return folder  # an earlier run, or another process, has done it
        old = read_checked(path, lambda manifest: Contents(path, manifest))
        logger.info("Upgrading %s to format version 2 in %s. This happens once.", path, folder)
        maker = ShardMaker(extractor, old.manifest.split_sentences)
        pairs = (pair for shard in old.shards for pair in shard.pairs())
        recipe = repr(("upgraded", old.manifest.fingerprint, old.manifest.task, old.manifest.key_layer))
        shards = write_shards(folder, pairs, maker, lambda chunks: map(maker, chunks), recipe, old.projection)
        new = replace(old.manifest, shards=tuple(shards), needs_upgrade=False)
        if new.pair_count != old.manifest.pair_count:
            raise UserError(f"Some pairs of {path} no longer fit the model. Use the model's own tokenizer.")
        commit(folder, fit(folder, new, extractor) if shards else new)
    return destination


def _is_writable(path: Path) -> bool:
    return not is_snapshot(path) and os.access(path, os.W_OK) and bool(path.stat().st_mode & stat.S_IWUSR)


def _place_for_a_copy(path: Path) -> Path:
    """Copies of the store's earlier states are deleted, since they may hold pairs that it no longer does."""
    from huggingface_hub import cached_assets_path, constants

    place, state = (
        hashlib.sha256(each).hexdigest()[:16]
        for each in (bytes(path.resolve()), (path / MANIFEST).read_bytes())
    )
    copies = cached_assets_path("hf-knn-diverse", "upgraded", place, assets_dir=constants.HF_ASSETS_CACHE)
    for copy in copies.iterdir():
        if copy.name != state:
            shutil.rmtree(copy, ignore_errors=True)
    (copies / state).mkdir(mode=0o700, exist_ok=True)
    return copies / state
