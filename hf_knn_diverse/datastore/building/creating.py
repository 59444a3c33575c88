"""Building a new store."""

from dataclasses import replace
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_knn_diverse.corpus import Corpora, iter_pairs
from hf_knn_diverse.datastore.building.extracting import ShardMaker, write_shards
from hf_knn_diverse.datastore.building.fitting import fit
from hf_knn_diverse.datastore.building.misalignment import warn_if_misaligned
from hf_knn_diverse.datastore.files.folder import commit, creating
from hf_knn_diverse.datastore.files.manifest import EXACT, MANIFEST, IndexEntry, Manifest
from hf_knn_diverse.datastore.index import faiss_index
from hf_knn_diverse.distributed import is_main_process, workers
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.models.extraction import KeyExtractor
from hf_knn_diverse.models.loading import fingerprint
from hf_knn_diverse.tokenization.task import Task


def build_store(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    corpora: Corpora,
    path: Path,
    task: Task,
    key_layer: str,
    factory: str | None,
    overwrite: bool,
    split_sentences: bool,
) -> None:
    extractor = KeyExtractor(model, tokenizer, task, key_layer)
    maker = ShardMaker(extractor, split_sentences)
    with workers(maker) as map_maker:
        if not is_main_process():
            return
        pairs = iter_pairs(corpora, task.source_lang, task.target_lang)
        width = next(extractor.teacher_force([("a", "a")])).keys.shape[1]
        if factory and factory != EXACT:
            faiss_index.new_index(factory, width)  # refuses a bad string before the long part
        model_fingerprint = fingerprint(model)
        with creating(path, overwrite) as folder:
            # With the old manifest in the recipe, an overwrite can resume but never reuses the old keys.
            replaced = [manifest.read_bytes() for manifest in folder.glob(MANIFEST)]
            reader = model_fingerprint, model.dtype, len(tokenizer)
            recipe = repr((reader, task, key_layer, split_sentences, replaced))
            shards = write_shards(folder, pairs, maker, map_maker, recipe)
            if not shards:
                raise UserError("There are no pairs to store. Give at least one that fits the model.")
            warn_if_misaligned(folder, shards, extractor)
            index = IndexEntry(factory, automatic=False) if factory else IndexEntry()
            manifest = Manifest(
                name_of(model), model_fingerprint, task, key_layer, width, tuple(shards), index
            )
            commit(folder, fit(folder, replace(manifest, split_sentences=split_sentences), extractor))


def name_of(model: PreTrainedModel) -> str:
    """Its Hub id, or its folder in a form that works from any directory."""
    name = model.name_or_path
    return str(Path(name).resolve()) if name and Path(name).is_dir() else name
