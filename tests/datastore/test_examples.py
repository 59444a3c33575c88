import pytest
import torch

from hf_knn_diverse import Datastore, DiverseTranslator, KNNLogitsProcessor, UserError
from hf_knn_diverse.datastore.examples import Examples
from tests.tiny import PAIRS, tiny_model, tiny_tokenizer

TASK = {"source_lang": "en", "target_lang": "de", "template": "de {examples}{source}:"}


def test_the_closest_example_is_next_to_the_source_and_has_its_newest_translation():
    examples = Examples([*PAIRS, ("the big dog", "der Riesenhund")])
    (found,) = examples(["the big old dog"], 2)
    assert found == [("the dog", "der Hund"), ("the big dog", "der Riesenhund")]


def test_no_pair_is_its_own_example_nor_that_of_its_sentences():
    examples = Examples([*PAIRS, ("The cat sleeps. The dog too.", "Die Katze ruht. Der Hund auch.")])
    for source in [*dict(PAIRS), "The cat sleeps."]:
        shown = [stored for stored, _ in examples([source], 8, leave_out_own=True)[0]]
        assert shown
        assert not any(stored == source or stored.startswith(source + " The") for stored in shown)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_keys_have_the_prompts_that_decoding_uses(architecture, tmp_path):
    """A pair that is added has the examples that a search for its source had before."""
    model, tokenizer = tiny_model(architecture), tiny_tokenizer(architecture)
    store = Datastore.build(model, tokenizer, PAIRS, tmp_path / "store", examples=1, **TASK)
    prompt, first_new_key = store.prompt("a big old cat"), store.key_count
    assert prompt.count(":") == 2
    store.add([("a big old cat", "die Katze")], model=model, tokenizer=tokenizer)
    with KNNLogitsProcessor(model, store) as knn, torch.no_grad():
        model(**tokenizer(prompt, return_tensors="pt"))
        nearest = store.search(knn._hooks.take_queries(1), 1)
    assert (int(nearest.ids), float(nearest.distances)) == (first_new_key, pytest.approx(0, abs=0.01))


def test_a_shared_prefix_changes_no_result(tmp_path):
    model, tokenizer = tiny_model("qwen3"), tiny_tokenizer("qwen3")
    task = TASK | {"template": "the red big cat dog file " * 4 + TASK["template"]}
    store = Datastore.build(model, tokenizer, PAIRS, tmp_path / "store", examples=1, **task)
    translator, sources = DiverseTranslator(model, tokenizer, store), ["the big cat", "no red file", "a dog"]
    options = {"n": 3, "max_new_tokens": 8}
    together = [each.texts for each in translator(sources, **options)]
    assert together == [translator(source, **options)[0].texts for source in sources]


def test_examples_are_refused_where_the_prompt_has_no_place_for_them(tiny, tmp_path):
    it = tiny()
    with pytest.raises(UserError, match="Examples need"):
        DiverseTranslator(it.model, it.tokenizer, it.store)("the cat", examples=2)
    with pytest.raises(UserError, match="Examples need"):
        Datastore.build(
            it.model, it.tokenizer, PAIRS, tmp_path, source_lang="en", target_lang="de", examples=1
        )
