"""Concurrent callers and forked children get the results of serial ones."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from hf_knn_diverse import DiverseTranslator, KNNLogitsProcessor
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.task import Task
from hf_knn_diverse.translation import batches
from tests.tiny import WORDS, tiny_model
from tests.tokenization.test_codec import MULTILINGUAL, marian_tokenizer

SOURCES = [f"{first} {second}" for first in WORDS[:4] for second in WORDS[:4]]


@pytest.fixture(autouse=True)
def eager_switching():
    interval, threads = sys.getswitchinterval(), torch.get_num_threads()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)
    torch.set_num_threads(threads)


def at_once(work, jobs, threads=4):
    with ThreadPoolExecutor(threads) as executor:
        return list(executor.map(work, jobs))


@pytest.mark.parametrize("make_tokenizer", [marian_tokenizer, *(each[1] for each in MULTILINGUAL)])
def test_a_source_is_never_encoded_in_the_mode_for_targets(tmp_path, make_tokenizer):
    tokenizer, model = make_tokenizer(tmp_path), tiny_model("mbart", vocabulary=400)
    codecs = [Codec(model, tokenizer, Task("en", "de")) for _ in range(2)]

    def work(number):
        codec = codecs[number % 2]
        return codec.encode_sources(["the red cat"]), codec.encode_targets(["die rote Katze"])

    assert at_once(work, range(600)) == [work(0)] * 600


def test_many_callers_get_serial_results_in_bounded_memory_and_leave_the_thread_count(tiny, monkeypatch):
    it, running, most, search = tiny(), set(), [], batches.search
    translator = DiverseTranslator(tiny_model(), it.tokenizer, it.store)  # which no other test has hooked
    torch.set_num_threads(4)

    def counted(engine, *arguments):
        running.add(engine)
        most.append(len(running))
        return search(engine, *arguments)

    def work(_):
        return [each.texts for each in translator(SOURCES, n=3, max_new_tokens=4, keep_meaning=False)]

    monkeypatch.setattr(batches, "search", counted)
    assert at_once(work, range(6), threads=6) == [work(0)] * 6
    assert max(most) <= 2  # engines, each of which keeps a batch's memory
    assert at_once(lambda _: torch.get_num_threads(), [0]) == [4]


def test_threads_may_share_a_model_and_a_processor(tiny):
    it, barrier = tiny(), threading.Barrier(4)
    with KNNLogitsProcessor(it.model, it.store, 4, 0.9, 20) as knn:

        def work(source):
            return it.model.generate(
                **it.batch(source), logits_processor=[knn], num_beams=2, max_new_tokens=8
            ).tolist()

        assert at_once(lambda source: (barrier.wait() and 0) or work(source), SOURCES) == list(
            map(work, SOURCES)
        )


FORKING = """
import multiprocessing, sys, torch
from hf_knn_diverse import DiverseTranslator
torch.set_num_threads(2)
translator = DiverseTranslator.from_pretrained(sys.argv[1], device="cpu")
def work(_):
    return [each.texts for each in translator(["Rinse the jug first.", "The cup is cold."], n=2)]
expected = work(0)
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(work, [0]).get(60) == expected
"""


def test_a_child_that_is_forked_after_a_call_works(espresso):
    subprocess.run([sys.executable, "-c", FORKING, espresso.store.path], check=True, timeout=200)
