"""Calls whose results under transformers 4.56 are in `transformers_4_56.json`.

To make that file again, in an environment with that version: python -m tests.generation.cases
"""

import json
import random
from pathlib import Path

import torch
import transformers as hf

from tests.tiny import ARCHITECTURES, EOS, PAD, PIECES, tiny_model, tiny_tokenizer

FIXTURES = Path(__file__).with_name("transformers_4_56.json")
SOURCES = ["the red cat sleeps", "no dog", "open the file"]
FREQUENT = list(range(10, 70, 7))


class Halve(hf.LogitsProcessor):
    """Gives another result if it runs before the penalty."""

    def __call__(self, input_ids, scores):
        return scores / 2


def allowed_by_sentence(sentence, ids):
    return [EOS, *range(10 + 20 * sentence, 30 + 20 * sentence)]


VARIANTS = {
    "one beam a group": {"num_beams": 6, "num_beam_groups": 6},
    "groups of three": {"num_beams": 6, "num_beam_groups": 2, "num_return_sequences": 4},
    "huge penalty": {"num_beams": 4, "num_beam_groups": 2, "diversity_penalty": 1e3},
    "many EOS ids": {"num_beams": 6, "num_beam_groups": 2, "eos_token_id": [EOS, *FREQUENT]},
    "short is better": {"eos_token_id": [EOS, *FREQUENT], "length_penalty": -0.5},
    "long is better": {"eos_token_id": [EOS, *FREQUENT], "length_penalty": 2.0, "early_stopping": "never"},
    "early stopping": {"eos_token_id": [EOS, *FREQUENT], "early_stopping": True},
    "padding is EOS": {"eos_token_id": FREQUENT, "pad_token_id": FREQUENT[0], "diversity_penalty": 2.0},
    "bans": {"min_new_tokens": 4, "no_repeat_ngram_size": 2, "bad_words_ids": [[PAD], [20, 21]]},
    "forced ends": {"forced_bos_token_id": 9, "forced_eos_token_id": EOS},
    "repetition penalty": {"repetition_penalty": 1.7},
    "renormalised": {"renormalize_logits": True, "suppress_tokens": list(range(40, len(PIECES)))},
    "prefix constraint": {"prefix_allowed_tokens_fn": allowed_by_sentence},
    "own processor": {"logits_processor": hf.LogitsProcessorList([Halve()])},
}
OPTIONS = [  # each that 4.56 accepted with groups
    {"num_beams": 6, "num_beam_groups": 3},
    {"diversity_penalty": 3.0},
    {"num_return_sequences": 1},
    {"length_penalty": 0.0},
    {"early_stopping": True},
    {"early_stopping": "never"},
    {"eos_token_id": [EOS, *FREQUENT]},
    {"min_length": 5},
    {"min_new_tokens": 3},
    {"repetition_penalty": 1.4},
    {"encoder_repetition_penalty": 1.5},
    {"no_repeat_ngram_size": 2},
    {"encoder_no_repeat_ngram_size": 2},
    {"bad_words_ids": [[17], [24, 31]]},
    {"sequence_bias": [[[12], 2.0], [[12, 13], 4.0]]},
    {"forced_bos_token_id": 9},
    {"forced_eos_token_id": EOS},
    {"remove_invalid_values": True},
    {"exponential_decay_length_penalty": (3, 1.5)},
    {"suppress_tokens": list(range(40, 60))},
    {"begin_suppress_tokens": list(range(4, 40))},
    {"renormalize_logits": True},
    {"prefix_allowed_tokens_fn": allowed_by_sentence},
    {"logits_processor": hf.LogitsProcessorList([Halve()])},
    {"use_cache": False},
    {"max_time": 600.0},
]


def combination(number):
    """One option, in turn, with three random others. Every other round has a single sentence."""
    chosen = [*random.Random(number).sample(OPTIONS, 3), OPTIONS[number % len(OPTIONS)]]
    sources = SOURCES if number // len(OPTIONS) % 2 else SOURCES[:1]
    options = {name: value for option in chosen for name, value in option.items()} | {"sources": sources}
    if "encoder_repetition_penalty" in options:  # in larger groups, 4.56 gave beams the wrong source
        options |= {"num_beams": 4, "num_beam_groups": 4}
    return options


VARIANTS["repeats in one sentence"] = {
    "repetition_penalty": 1.3, "no_repeat_ngram_size": 2, "sources": SOURCES[:1], "num_beam_groups": 4,
}  # fmt: skip
COMBINATIONS = {f"combination {number}": combination(number) for number in range(2 * len(OPTIONS))}
# The forward passes of FSMT and Gemma have changed since 4.56, so stock beam search differs too.
UNCHANGED = [each for each in ARCHITECTURES if not each.startswith(("fsmt", "gemma"))]
CASES = [(each, variant) for each in UNCHANGED for variant in ("one beam a group", "many EOS ids")]
CASES += [(architecture, variant) for architecture in ("marian", "llama") for variant in VARIANTS]
CASES += [(("marian", "llama", "t5")[i % 3], variant) for i, variant in enumerate(COMBINATIONS)]
CASES = list(dict.fromkeys(CASES))


def generate(architecture, variant, **more):
    settings = {"num_beams": 4, "num_beam_groups": 2, "diversity_penalty": 0.7, "max_new_tokens": 9}
    settings |= (VARIANTS | COMBINATIONS)[variant] | more
    settings.setdefault("num_return_sequences", settings["num_beams"])
    batch = tiny_tokenizer(architecture)(settings.pop("sources", SOURCES), return_tensors="pt", padding=True)
    with torch.no_grad():
        return tiny_model(architecture).generate(**batch, **settings, return_dict_in_generate=True)


if __name__ == "__main__":
    assert hf.__version__.startswith("4.56.")
    lines = []
    for case in CASES:
        output = generate(*case, output_scores=True)
        scores = [round(score, 5) for score in output.sequences_scores.tolist()]
        result = {"sequences": output.sequences.tolist(), "scores": scores}
        lines.append(f'"{": ".join(case)}": {json.dumps(result, separators=(",", ":"))}')
    FIXTURES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
