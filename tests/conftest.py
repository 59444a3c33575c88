import functools
import inspect
import logging
import os
import socket
from importlib.metadata import entry_points
from types import SimpleNamespace

import pytest
from hypothesis import settings

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tiny models gain nothing, and parallel workers would collide
settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Gives an architecture's tiny model with its tokenizer and a store of `PAIRS`. Do not change them."""
    from hf_knn_diverse import Datastore
    from tests.tiny import DECODERS, PAIRS, tiny_model, tiny_tokenizer

    @functools.cache
    def make(architecture="t5", key_layer="ffn"):
        model, tokenizer = tiny_model(architecture), tiny_tokenizer(architecture)
        store = Datastore.build(
            model,
            tokenizer,
            PAIRS,
            tmp_path_factory.mktemp(architecture) / "store",
            source_lang="en",
            target_lang="de",
            template="{source}:" if architecture in DECODERS else "{source}",
            key_layer=key_layer,
        )

        def batch(*sources):
            return tokenizer(
                [store.task.prompt(source) for source in sources], return_tensors="pt", padding=True
            )

        return SimpleNamespace(model=model, tokenizer=tokenizer, store=store, batch=batch)

    return make


@pytest.fixture(scope="session")
def espresso(tmp_path_factory):
    """The real t5-small, with a store of the demo's sample. Do not change them."""
    from hf_knn_diverse import Datastore, DiverseTranslator, sample
    from hf_knn_diverse.corpus import iter_pairs
    from hf_knn_diverse.models.loading import load_model

    model, tokenizer = load_model(sample.MODEL, "cpu")
    path = tmp_path_factory.mktemp("espresso") / "store"
    store = Datastore.build(model, tokenizer, sample.MEMORY, path, source_lang="en", target_lang="de")
    sources, references = map(list, zip(*iter_pairs(sample.HELD_OUT, "en", "de"), strict=True))
    translator = DiverseTranslator(model, tokenizer, store)
    return SimpleNamespace(
        model=model,
        tokenizer=tokenizer,
        store=store,
        translator=translator,
        sources=sources,
        references=references,
    )


@pytest.fixture
def command(monkeypatch, capfd):
    """Runs a command in this process, and gives its exit message and its output."""

    def run(*arguments, program="knn-diverse"):
        main = entry_points(group="console_scripts")[program].load()
        monkeypatch.setattr("sys.argv", [program, *map(str, arguments)])
        for package in ("hf_knn_diverse", "hf_editor"):
            monkeypatch.setattr(logging.getLogger(package), "handlers", [])
        capfd.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capfd.readouterr()
        return SimpleNamespace(error=stopped.value.code or None, out=out, err=err)

    return run


@pytest.fixture
def skip_if_stock_generate_is_wrong(tiny):
    """In transformers 5.17, stock `generate` gives every token of FSMT the first position."""

    def check(architecture):
        decoder = tiny(architecture).model.get_decoder()
        if (
            architecture == "fsmt"
            and "cache_length" not in inspect.signature(decoder.embed_positions.forward).parameters
        ):
            pytest.skip("stock generate is wrong for FSMT in this transformers")

    return check


@pytest.fixture
def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@pytest.fixture
def save(tmp_path):
    """Write text or bytes exactly as given."""

    def save(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return save


@pytest.fixture
def read():
    from hf_knn_diverse.corpus import ReadOptions, iter_pairs

    def read(corpus, source_lang="en", target_lang="de", **options):
        return list(iter_pairs(corpus, source_lang, target_lang, ReadOptions(**options)))

    return read
