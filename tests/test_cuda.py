"""The GPU against the CPU. These need no downloads and no FAISS."""

import pytest
import torch

from hf_knn_diverse import (
    Datastore,
    DiverseTranslator,
    KNNLogitsProcessor,
    RandomizedKNN,
    explain,
    group_beam_search,
)
from tests.tiny import ARCHITECTURES, PAIRS, tiny_model

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SOURCES = ["the big red cat and the dog", "a dog %s", "the file"]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_translator_gives_the_same_texts(tiny, architecture):
    it = tiny(architecture)
    cpu, gpu = (
        DiverseTranslator(model, it.tokenizer, it.store)
        for model in (it.model, tiny_model(architecture).cuda())
    )
    searches = [
        {"n": 3, "search": each, "perturbation": "static:3,1"} for each in ("spread", "groups", "sample")
    ]
    for options in (*searches, {"batch_size": 1}):
        options["max_new_tokens"] = 10
        assert [each.texts for each in gpu(SOURCES, **options)] == [
            each.texts for each in cpu(SOURCES, **options)
        ]
    assert explain(gpu, "the dog", n=1).segments[0]["candidates"][0]["tokens"][0]["pairs"]


@pytest.mark.parametrize("architecture", ["t5", "fsmt", "llama"])
@pytest.mark.parametrize(
    "search",
    [
        {},
        {"num_beams": 3},
        {
            "num_beams": 4,
            "num_beam_groups": 2,
            "diversity_penalty": 0.5,
            "custom_generate": group_beam_search,
        },
        {"num_beams": 2, "num_beam_groups": 2, "diversity_penalty": 0.5, "custom_generate": group_beam_search}
        | {"repetition_penalty": 1.5, "output_scores": True, "output_logits": True},
    ],
)
def test_generate_gives_the_same_sequences(tiny, architecture, search):
    it = tiny(architecture)

    def run(model):
        with KNNLogitsProcessor(model, it.store, 4, perturbation=RandomizedKNN(2), seed=0) as knn:
            batch = it.batch(*SOURCES).to(model.device)
            output = model.generate(
                **batch, logits_processor=[knn], max_new_tokens=8, return_dict_in_generate=True, **search
            )
        return output.sequences.tolist()

    assert run(tiny_model(architecture).cuda()) == run(it.model)


@pytest.mark.parametrize("architecture", ["t5", "marian", "llama"])
def test_a_store_built_in_bfloat16_gives_back_its_pairs(tiny, tmp_path, architecture):
    it, model = tiny(architecture), tiny_model(architecture).cuda()
    task = vars(it.store.task)
    store = Datastore.build(
        tiny_model(architecture).cuda().bfloat16(), it.tokenizer, PAIRS, tmp_path / "s", **task
    )
    translator = DiverseTranslator(model, it.tokenizer, store, precision="bfloat16")
    results = translator(dict(PAIRS), k=1, weight=1, temperature=1)
    assert sum((each.source, *each.texts) in PAIRS for each in results) >= len(PAIRS) - 1
    assert model.dtype == torch.float32
