import peft
import pytest
import torch

from hf_knn_diverse import Datastore, DiverseTranslator, KNNLogitsProcessor, UserError, group_beam_search
from tests.tiny import PAIRS, tiny_model, tiny_tokenizer

TASK = {"source_lang": "en", "target_lang": "de", "template": "{source}:"}
GROUPS = {"num_beams": 4, "num_beam_groups": 2, "diversity_penalty": 0.5, "max_new_tokens": 6}
RECALL = {"k": 1, "weight": 1.0, "temperature": 1.0}


def with_lora(model):
    torch.manual_seed(0)
    task = "SEQ_2_SEQ_LM" if model.config.is_encoder_decoder else "CAUSAL_LM"
    config = peft.LoraConfig(task_type=task, r=2, target_modules="all-linear", init_lora_weights=False)
    return peft.get_peft_model(model, config).eval()


def grouped(model, architecture, *processors, **options):
    batch = tiny_tokenizer(architecture)(["the cat:", "no big dog:"], return_tensors="pt", padding=True)
    options |= GROUPS | {"logits_processor": list(processors)}
    return model.generate(**batch, custom_generate=group_beam_search, **options).tolist()


@pytest.mark.parametrize("architecture", ["t5", "llama"])
def test_an_adapter_gives_what_its_merged_weights_give(architecture, tmp_path):
    tokenizer, results = tiny_tokenizer(architecture), []
    merged = with_lora(tiny_model(architecture)).merge_and_unload()
    for name, model in {"adapter": with_lora(tiny_model(architecture)), "merged": merged}.items():
        store = Datastore.build(model, tokenizer, PAIRS, tmp_path / name, **TASK)
        texts = DiverseTranslator(model, tokenizer, store)("the big cat", n=2, max_new_tokens=8)[0].texts
        with KNNLogitsProcessor(model, store, 4, 0.5, 20) as knn:
            results.append((texts, grouped(model, architecture), grouped(model, architecture, knn)))
    assert results[0] == results[1]
    assert results[0][1] != grouped(tiny_model(architecture), architecture)


@pytest.fixture
def saved(tmp_path):
    """A LoRA model whose base and adapter are each in a folder."""
    for each in (tiny_model(), tiny_tokenizer()):
        each.save_pretrained(tmp_path / "base")
    model = with_lora(type(tiny_model()).from_pretrained(tmp_path / "base"))
    model.save_pretrained(tmp_path / "adapter")
    return model


def test_a_store_remembers_its_adapter(saved, tmp_path, command, save):
    corpus = save("pairs.tsv", "".join(f"{source}\t{target}\n" for source, target in PAIRS))
    languages = ["--source-lang", "en", "--target-lang", "de"]
    assert not command(
        "build", corpus, "--model", tmp_path / "adapter", *languages, "-o", tmp_path / "s"
    ).error
    (tmp_path / "adapter").rename(tmp_path / "gone")
    reopened = DiverseTranslator.from_pretrained(tmp_path / "s")
    assert reopened("the dog", **RECALL)[0].texts == ["der Hund"]
    assert reopened.score("a", "b") == DiverseTranslator(saved, tiny_tokenizer(), reopened.store).score(
        "a", "b"
    )


def test_a_missing_disabled_or_retrained_adapter_is_refused(saved, tmp_path):
    store = Datastore.build(saved, tiny_tokenizer(), PAIRS, tmp_path / "store", **TASK)
    with pytest.raises(UserError, match="adapter"):
        store.check_model(tiny_model())
    with saved.disable_adapter(), pytest.raises(UserError, match="adapter"):
        store.check_model(saved)
    store.check_model(saved)
    next(weight for name, weight in saved.named_parameters() if "lora_B" in name).data.mul_(1.1)
    with pytest.raises(UserError, match="adapter"):
        store.check_model(saved)


@pytest.mark.parametrize("kind", [peft.PromptTuningConfig, peft.PrefixTuningConfig])
def test_prompt_learning_is_refused_by_name(kind):
    model = peft.get_peft_model(tiny_model("llama"), kind(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(UserError, match="prefix tuning"):
        grouped(model, "llama")
    with pytest.raises(UserError, match="prefix tuning"):
        DiverseTranslator(model, tiny_tokenizer("llama"), **TASK)


def test_adapter_names_is_refused_by_name():
    with pytest.raises(UserError, match="adapter_names"):
        grouped(with_lora(tiny_model("llama")), "llama", adapter_names=["default", "__base__"])
