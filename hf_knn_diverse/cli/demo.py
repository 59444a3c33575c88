"""The `demo` command."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from hf_knn_diverse import sample
from hf_knn_diverse.cli.options import Count, Device
from hf_knn_diverse.corpus import iter_pairs

_SENTENCES = 5


def demo(
    n: Count = 5,
    model: Annotated[str, typer.Option(help="A model that translates English to German.")] = sample.MODEL,
    device: Device = None,
) -> None:
    """Build a store from a sample, and translate new sentences."""
    from hf_knn_diverse.datastore.store import Datastore
    from hf_knn_diverse.models.loading import load_model
    from hf_knn_diverse.translator import DiverseTranslator

    sources = [source for source, _ in iter_pairs(sample.HELD_OUT, "en", "de")][:_SENTENCES]
    loaded = load_model(model, device)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "store")
        store = Datastore.build(*loaded, sample.MEMORY, path, source_lang="en", target_lang="de")
        translator = DiverseTranslator(*loaded, store)
        alone, adapted = translator(sources, weight=0, examples=0), translator(sources, n=n)
    print(f"The store holds {store.pair_count} model-written pairs from an espresso machine's manual.")
    for plain, translation in zip(alone, adapted, strict=True):
        print(f"\n{translation.source}\n  model alone  {plain.texts[0]}")
        for rank, text in enumerate(translation.texts, 1):
            print(f"  {'with store' if rank == 1 else '':<10}{rank:>2} {text}")
    print("\nNow your own: knn-diverse build --help")
