"""The code that a GPU runs, run on the CPU: its results, and how often it would wait for the device."""

from collections import Counter

import pytest
import torch
from torch.overrides import TorchFunctionMode

from hf_knn_diverse import Datastore, DiverseTranslator, KNNLogitsProcessor, group_beam_search
from hf_knn_diverse.datastore.index import device_lists, faiss_index, search
from hf_knn_diverse.datastore.index.device_lists import DeviceListsFinder
from hf_knn_diverse.engines.choice import Engines
from hf_knn_diverse.kernels import transfers
from tests.datastore.helpers import clustered_keys, hide_faiss, recall, store_of_keys

SOURCES = ["the big red cat and the dog", "a dog %s", "the file"]
READS = {"cpu", "item", "tolist", "__bool__", "__int__", "__float__", "__index__", "nonzero", "unique"}


def use_device_path(monkeypatch):
    def to_host(tensors):
        return transfers.unpacked(transfers.packed(tensors).cpu(), tensors)

    monkeypatch.setattr(Engines, "fused", None)
    monkeypatch.setattr("hf_knn_diverse.search.step.to_host", to_host)
    monkeypatch.setattr(
        search, "choose_finder", lambda contents, device: (DeviceListsFinder(contents, device), device)
    )


class Waits(TorchFunctionMode):
    """Counts the calls that read a device, and those that would copy a list or an array to it and wait."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.__name__, kwargs or {}
        indices = (args[1] if isinstance(args[1], tuple) else args[1:2]) if name.endswith("etitem__") else ()
        by_mask_or_list = any(isinstance(x, list) or getattr(x, "dtype", None) == torch.bool for x in indices)
        if (
            name in READS
            or by_mask_or_list
            or name == "new_tensor"
            or (name == "tensor" and "device" in kwargs)
        ):
            self.counts[name] += 1
        return function(*args, **kwargs)


@pytest.mark.parametrize("has_faiss", [True, False])
@pytest.mark.parametrize("k", [1, 8, 300])
def test_the_lists_find_nearly_all_neighbours_with_exact_distances(tmp_path, monkeypatch, has_faiss, k):
    use_device_path(monkeypatch)
    monkeypatch.setattr(device_lists, "_WORKING_BYTES", 2**23)  # so that the queries come in blocks
    if not has_faiss:
        hide_faiss(monkeypatch)
    keys = clustered_keys(faiss_index.EXACT_KEYS + 2_000)
    store = store_of_keys(tmp_path, keys)
    queries = torch.cat([clustered_keys(60, seed=1), keys[:1].repeat(70, 1)])  # one tile gets several groups
    assert recall(store, keys, queries, k) > (0.95 if k < 100 else 0.8)
    finder = store._searcher._finders[torch.device("cpu")][0]
    assert finder._probes < len(finder._centroids) / 5


def test_a_missing_neighbour_is_marked(tmp_path, monkeypatch):
    use_device_path(monkeypatch)
    ids = store_of_keys(tmp_path, clustered_keys(3)).search(clustered_keys(1), 1_000).ids
    assert sorted(ids[0, :3].tolist()) == [0, 1, 2]
    assert (ids[0, 3:] == -1).all()


@pytest.mark.parametrize("architecture", ["t5", "marian", "llama"])
@pytest.mark.parametrize(
    "options", [{"n": 4}, {"n": 4, "groups": 2}, {"n": 3, "search": "sample"}, {"beams": 1}]
)
def test_it_gives_the_texts_of_the_cpus_path(tiny, monkeypatch, architecture, options):
    it = tiny(architecture)

    def texts():
        translator = DiverseTranslator(it.model, it.tokenizer, Datastore(it.store.path))
        return [each.texts for each in translator(SOURCES, max_new_tokens=10, **options)]

    expected = texts()
    use_device_path(monkeypatch)
    assert texts() == expected


@pytest.mark.parametrize("architecture", ["t5", "marian", "llama"])
@pytest.mark.parametrize("interface", ["spread", "groups", "generate"])
def test_a_step_waits_for_the_device_once(tiny, monkeypatch, architecture, interface):
    use_device_path(monkeypatch)
    it, steps = tiny(architecture), []
    store = Datastore(it.store.path)
    translator = DiverseTranslator(it.model, it.tokenizer, store)
    monkeypatch.setattr(store, "search", lambda *each, own=store.search: steps.append(1) or own(*each))

    def waits(length):
        steps.clear()
        with Waits() as mode, KNNLogitsProcessor(it.model, store) as knn:
            if interface == "generate":
                it.model.generate(
                    **it.batch(*SOURCES), custom_generate=group_beam_search, logits_processor=[knn],
                    num_beams=4, num_beam_groups=2, diversity_penalty=0.5, max_new_tokens=length,
                )  # fmt: skip
            else:
                settings = translator.settings(n=4, search=interface, max_new_tokens=length)
                translator.searcher(translator.searcher.prepare(SOURCES, settings), settings)
        return mode.counts, len(steps)

    waits(2)
    (short, few), (long, many) = waits(4), waits(9)
    assert long - short == {"cpu": many - few}
    assert many > few


@pytest.mark.parametrize("faiss_gpus", [0, 2])
def test_a_store_that_does_not_fit_falls_back_with_one_message(tmp_path, monkeypatch, caplog, faiss_gpus):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (1_000, 1_000))
    monkeypatch.setattr(faiss_index, "faiss_gpu_count", lambda: faiss_gpus)
    store = store_of_keys(tmp_path, clustered_keys(2_000), "IVF8,Flat")
    assert search.choose_finder(store._contents, torch.device("cuda:0"))[1].type == "cpu"
    assert caplog.text.count("searched on the CPU") == 1
