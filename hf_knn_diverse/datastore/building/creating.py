"""Building a new store."""

import functools
import hashlib
import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_knn_diverse.corpus import Corpora, iter_pairs
from hf_knn_diverse.datastore.building.compact_keys import default_precision, principal_components
from hf_knn_diverse.datastore.building.extracting import ShardMaker, write_shards
from hf_knn_diverse.datastore.building.fitting import fit
from hf_knn_diverse.datastore.building.misalignment import warn_if_misaligned
from hf_knn_diverse.datastore.examples import own_examples
from hf_knn_diverse.datastore.files.folder import commit, creating
from hf_knn_diverse.datastore.files.manifest import EXACT, MANIFEST, AdapterEntry, IndexEntry, Manifest
from hf_knn_diverse.datastore.files.shard import write_tensors
from hf_knn_diverse.datastore.index import faiss_index
from hf_knn_diverse.distributed import is_main_process, workers
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.models.adapters import adapter_of, unwrapped
from hf_knn_diverse.models.loading import fingerprint
from hf_knn_diverse.settings import DEFAULT_EXAMPLES, MOST_EXAMPLES, check_range
from hf_knn_diverse.text import Pair
from hf_knn_diverse.tokenization.task import Task

_PAIRS_TO_SAMPLE_FROM = 100_000


def build_store(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    corpora: Corpora,
    path: Path,
    *,
    source_lang: str,
    target_lang: str,
    template: str | None,
    key_layer: str,
    index: str | None,
    overwrite: bool,
    split_sentences: bool,
    examples: int | None,
    precision: str | None,
    key_width: int | None,
) -> None:
    """See `Datastore.build`."""
    check_range("examples", examples, 0, MOST_EXAMPLES)
    model, factory = unwrapped(model), index
    task = Task.for_model(model, tokenizer, source_lang, target_lang, template, with_examples=examples != 0)
    if examples and not task.takes_examples:
        raise UserError("Examples need a language model, or a template with {examples} in it.")
    count = (DEFAULT_EXAMPLES if examples is None else examples) * task.takes_examples
    extractor_in = functools.cache(functools.partial(KeyExtractor.of, model, tokenizer, task, key_layer))
    precision = precision or default_precision(model, extractor_in)
    extractor = extractor_in(precision)
    extractor_in.cache_clear()
    maker = ShardMaker(extractor, split_sentences)
    with workers(maker) as map_maker:
        if not is_main_process():
            return
        pairs: Iterable[Pair] = iter_pairs(corpora, task.source_lang, task.target_lang)
        width = next(extractor.teacher_force([("a", "a")])).keys.shape[1]
        check_range("key_width", key_width, 4, width)
        if factory and factory != EXACT:
            faiss_index.new_index(factory, key_width or width)  # refuses a bad string before the long part
        adapter, model_fingerprint = adapter_of(model), fingerprint(model, with_adapters=False)
        shown: object = None
        if count:
            pairs = list(pairs)
            extractor.examples_of, shown = own_examples(pairs, count), (count, pairs)
        projection = {}
        if key_width:
            pairs = iter(pairs)
            head = list(itertools.islice(pairs, _PAIRS_TO_SAMPLE_FROM))
            projection, pairs = principal_components(extractor, head, key_width), itertools.chain(head, pairs)
        with creating(path, overwrite) as folder:
            saved = adapter and AdapterEntry(adapter[0], write_tensors(folder, "adapter", adapter[1]))
            # With the old manifest in the recipe, an overwrite can resume but never reuses the old keys.
            replaced = [manifest.read_bytes() for manifest in folder.glob(MANIFEST)]
            reduced = write_tensors(folder, "projection", projection) if projection else None
            reader = model_fingerprint, saved, reduced, model.dtype, precision, len(tokenizer)
            recipe = hashlib.sha256(
                repr((reader, task, key_layer, split_sentences, shown, replaced)).encode()
            )
            shards = write_shards(folder, pairs, maker, map_maker, recipe.hexdigest(), projection)
            if not shards:
                raise UserError("There are no pairs to store. Give at least one that fits the model.")
            warn_if_misaligned(folder, shards, extractor)
            entry = IndexEntry(factory, automatic=False) if factory else IndexEntry()
            manifest = Manifest(
                name_of(model), model_fingerprint, task, key_layer, key_width or width, tuple(shards), entry
            )
            manifest = replace(manifest, split_sentences=split_sentences, examples=count, adapter=saved)
            manifest = replace(manifest, precision=precision and str(precision), projection=reduced)
            commit(folder, fit(folder, manifest, extractor))


def name_of(model: PreTrainedModel) -> str:
    """Its Hub id, or its folder in a form that works from any directory."""
    name = model.name_or_path
    return str(Path(name).resolve()) if name and Path(name).is_dir() else name
