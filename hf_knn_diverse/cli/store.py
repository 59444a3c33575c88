"""The commands that make, show, change and share a store."""

import json
import logging
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from hf_knn_diverse.cli import options
from hf_knn_diverse.corpus import ReadOptions, iter_pairs
from hf_knn_diverse.corpus.entries import DEFAULT_OPTIONS
from hf_knn_diverse.datastore import hub
from hf_knn_diverse.datastore.files import folder
from hf_knn_diverse.datastore.files.manifest import Manifest
from hf_knn_diverse.distributed import is_main_process, process_device
from hf_knn_diverse.settings import Precision
from hf_knn_diverse.text import Pair

logger = logging.getLogger(__name__)


@options.reads_corpora
def build(
    corpora: options.Corpora,
    model: Annotated[str, typer.Option(help="The folder or Hub id of a model or a PEFT adapter.")],
    source_lang: options.SourceLang,
    target_lang: options.TargetLang,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder of the new store.")],
    template: Annotated[
        str | None, typer.Option(help="The model's input, with {source} in it. Default: from the languages.")
    ] = None,
    key_layer: Annotated[
        str, typer.Option(help="ffn (the last feed-forward block's input), final, or a module's path.")
    ] = "ffn",
    index: Annotated[str | None, typer.Option(help="A FAISS factory string. Default: by size.")] = None,
    split_sentences: Annotated[
        bool, typer.Option(help="Also store the sentences of a paragraph, each on its own.")
    ] = True,
    examples: Annotated[
        int | None, typer.Option(help="Stored pairs in a language model's prompt. Default: 3.")
    ] = None,
    precision: Annotated[
        Precision | None, typer.Option(help="Of the keys' extraction. Default: int8 where that is safe.")
    ] = None,
    key_width: Annotated[
        int | None, typer.Option(help="Keep only so many dimensions of each key, for a smaller store.")
    ] = None,
    device: options.Device = None,
    overwrite: options.Overwrite = False,
    reading: ReadOptions = DEFAULT_OPTIONS,
) -> None:
    """Build a store from sentence pairs. Run it again to resume after an interruption."""
    output = output.expanduser().absolute()
    pairs: Iterable[Pair] = ()
    if is_main_process():  # both checks come before the slow imports
        pairs = iter_pairs(corpora, source_lang, target_lang, reading)
        folder.check_free(output, overwrite)
    from hf_knn_diverse.datastore.building.creating import build_store
    from hf_knn_diverse.models.loading import load_model

    loaded, start = load_model(model, process_device() or device), time.perf_counter()
    build_store(
        *loaded, pairs, output, source_lang=source_lang,
        target_lang=target_lang, template=template, key_layer=key_layer, index=index, overwrite=overwrite,
        split_sentences=split_sentences, examples=examples, precision=precision, key_width=key_width,
    )  # fmt: skip
    if is_main_process():
        manifest = Manifest.read(output)
        rate = f"{manifest.key_count / (time.perf_counter() - start):,.0f}"
        size = f"{manifest.summary()['bytes'] / manifest.key_count:,.0f}"
        logger.info(
            "Built %s with %s: %s keys a second, %s bytes a key.", output, _size(manifest), rate, size
        )


def info(store: options.Store, as_json: options.Json = False, revision: options.Revision = None) -> None:
    """Show a store's size, model, languages and index."""
    path = hub.locate(store, revision, manifest_only=True)
    manifest = Manifest.read(path) if folder.is_snapshot(path) else folder.read_checked(path, lambda m: m)
    summary = manifest.summary()
    if as_json:
        print(json.dumps(summary, ensure_ascii=False))
        return
    del summary["calibration"]
    for name, value in summary.items():
        shown = f"{value:,}" if type(value) is int else json.dumps(value, ensure_ascii=False).strip('"')
        print(f"{name:<12} {shown}")


@options.reads_corpora
def add(
    store: options.LocalStore,
    corpora: options.Corpora,
    replace: Annotated[
        bool, typer.Option("--replace", help="Remove the other stored translations of these sources.")
    ] = False,
    model: Annotated[str | None, typer.Option(help="Where the store's model is now, if it moved.")] = None,
    device: options.Device = None,
    reading: ReadOptions = DEFAULT_OPTIONS,
) -> None:
    """Add sentence pairs to a store. Pairs that it already holds change nothing."""
    pairs = options.pairs_for(store, corpora, reading)
    from hf_knn_diverse.datastore.store import Datastore

    opened = Datastore.from_pretrained(store)
    change = opened.add(pairs, replace, *opened.load_model(model, device))
    superseded = f" and removed {change.removed:,}" if replace else ""
    logger.info("Added %s%s. The store has %s.", f"{change.added:,}", superseded, _size(opened.manifest))


@options.reads_corpora
def remove(
    store: options.LocalStore, corpora: options.Corpora, reading: ReadOptions = DEFAULT_OPTIONS
) -> None:
    """Delete sentence pairs from a store. Both the source and the target must match."""
    pairs = options.pairs_for(store, corpora, reading)
    from hf_knn_diverse.datastore.store import Datastore

    opened = Datastore.from_pretrained(store)
    change = opened.remove(pairs)
    logger.info("Removed %s. The store has %s.", f"{change.removed:,}", _size(opened.manifest))


def verify(store: options.Store, revision: options.Revision = None) -> None:
    """Check every file of a store against its hash."""
    manifest = folder.verify(hub.locate(store, revision))
    print(f"{store} is intact: {_size(manifest)}.")


def push(
    store: options.LocalStore,
    repo_id: Annotated[str, typer.Argument(metavar="USER/NAME", help="The repository on the Hub.")],
    public: Annotated[bool, typer.Option("--public", help="Let anyone read your sentences.")] = False,
    model_id: Annotated[str | None, typer.Option(help="The model's Hub id, if built from a folder.")] = None,
) -> None:
    """Upload a store to the Hugging Face Hub. A new repository is private."""
    print(hub.push(hub.locate(store), repo_id, not public, model_id))


def _size(manifest: Manifest) -> str:
    return f"{manifest.pair_count:,} pairs and {manifest.key_count:,} keys"
