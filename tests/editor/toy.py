"""A made-up language pair with a word-for-word dictionary, in which the verb moves to the end."""

import random

import numpy as np
import torch

from hf_editor import EditorConfig, EditorForConditionalGeneration
from hf_editor.model.sequences_editor import FIRST_WORD, Origin, Sequences
from hf_editor.training import TrainingSettings

NOUNS = {"cat": "miru", "dog": "bako", "bird": "tiwi", "fish": "solu", "fox": "renu", "owl": "hupo"}
VERBS = {"sees": "vada", "likes": "ameda", "follows": "pesda", "finds": "trovda"}
ADJECTIVES = {"red": "rosi", "old": "veki", "small": "pini"}
DICTIONARY = NOUNS | VERBS | ADJECTIVES


def toy_pairs(count, seed=0):
    rng = random.Random(seed)

    def phrase():
        return [*rng.sample(sorted(ADJECTIVES), rng.randint(0, 1)), rng.choice(sorted(NOUNS))]

    pairs = {}
    while len(pairs) < count:
        subject, verb, thing = phrase(), rng.choice(sorted(VERBS)), phrase()
        words = [DICTIONARY.get(word, word) for word in (*subject, "ka", *thing, verb)]
        pairs[" ".join([*subject, verb, *thing])] = " ".join(words)
    return list(pairs.items())


def write_corpus(prefix, pairs):
    for language, side in zip(("en", "eo"), zip(*pairs, strict=True), strict=True):
        prefix.with_suffix(f".{language}").write_text("\n".join(side) + "\n", encoding="utf-8")
    return prefix


def tiny_settings(**changes):
    settings = {"vocab_size": 400, "width": 64, "layers": 1, "batch_tokens": 200, "precision": "float32"}
    settings |= {"max_steps": 4, "warmup_steps": 10, "learning_rate": 6e-3}
    return TrainingSettings.from_preset("small", source_lang="en", target_lang="eo", **settings | changes)


def random_model(vocab_size, recipe="default", seed=0, **changes):
    """Weights so large that it moves, deletes and inserts at will."""
    torch.manual_seed(seed)
    sizes = {"d_model": 16, "ffn_dim": 32, "num_attention_heads": 2, "encoder_layers": 1, "decoder_layers": 1}
    config = EditorConfig(vocab_size=vocab_size, recipe=recipe, dropout=0.0, **sizes | changes)
    model = EditorForConditionalGeneration(config).eval()
    for weight in model.parameters():
        if weight.ndim == 2:
            torch.nn.init.normal_(weight, std=0.5)
    return model


def letters(texts, origin=Origin.MODEL):
    """Sequences with a token for each letter."""
    ids = np.zeros((len(texts), max(map(len, texts))), np.int64)
    for row, text in zip(ids, texts, strict=True):
        row[: len(text)] = [FIRST_WORD + ord(letter) for letter in text]
    return Sequences.from_tokens(ids, origin)


def spelled(sequences):
    return ["".join(chr(token - FIRST_WORD) for token in row[1:-1]) for row in sequences.tolist()]
