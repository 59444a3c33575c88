"""What the kNN benchmarks share: arguments, data, cached stores and tables."""

import argparse
import functools
import json
import platform
from pathlib import Path

import torch
import transformers

from hf_knn_diverse import Datastore, DiverseTranslator
from hf_knn_diverse.corpus import iter_pairs
from hf_knn_diverse.experiments.tuning import Tuner
from hf_knn_diverse.models.loading import load_model

MODEL = "google-t5/t5-small"
DOMAINS = ["postgres-ende", "multi30k", "koran"]
LANGUAGES = {"source_lang": "en", "target_lang": "de"}
_load = functools.cache(load_model)


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument(
        "data", type=Path, help="a folder of corpora, each with train, dev and test .en and .de"
    )
    arguments.add_argument("--cache", type=Path, default=Path.home() / ".cache/hf-knn-diverse-benchmarks")
    arguments.set_defaults(model=MODEL)
    return arguments


def t5(name=MODEL):
    return _load(name)


def languages(corpus):
    return LANGUAGES | {"target_lang": "fr"} if corpus.endswith("enfr") else LANGUAGES


def pairs(arguments, corpus, split):
    return list(iter_pairs(arguments.data / corpus / split, **languages(corpus)))


def store(arguments, corpus, size=None):
    """Of the training set, or of `size` pairs spread over it."""
    path = cache(arguments) / "stores" / (f"{corpus}-{size}" if size else corpus)
    if path.exists():
        return Datastore.from_pretrained(path)
    train = pairs(arguments, corpus, "train")
    return Datastore.build(*t5(arguments.model), evenly(train, size or len(train)), path, **languages(corpus))


def translator(arguments, corpus, precision=None, size=None):
    return DiverseTranslator(*t5(arguments.model), store(arguments, corpus, size), precision=precision)


def cache(arguments):
    return arguments.cache if arguments.model == MODEL else arguments.cache / Path(arguments.model).name


def fixed_rule(arguments, corpus):
    """The paper's k, weight and temperature, tuned by greedy BLEU on 500 dev sentences in int8 on a CPU."""
    path = cache(arguments) / f"rule-{corpus}.json"
    if not path.exists():
        tuning = translator(arguments, corpus, None if torch.cuda.is_available() else "int8")
        path.write_text(
            json.dumps(Tuner(tuning, evenly(pairs(arguments, corpus, "dev"), 500)).best_fixed_rule())
        )
    return json.loads(path.read_text())


def evenly(items, count):
    """`count` items spread over the whole list."""
    return items if count >= len(items) else [items[i * len(items) // count] for i in range(count)]


def print_machine():
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else platform.machine()
    versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
    print(f"{device}, {torch.get_num_threads()} threads, {versions}")


def print_row(*cells):
    print(
        "|",
        " | ".join(f"{cell:.1f}" if isinstance(cell, float) else str(cell) for cell in cells),
        "|",
        flush=True,
    )


def print_header(*cells):
    print_row(*cells)
    print_row(*["---"] * len(cells))
