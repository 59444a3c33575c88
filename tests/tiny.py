"""Tiny random models of each architecture. Their weights are the same in every transformers version."""

import string
import zlib

import numpy as np
import torch
import transformers as hf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

ENCODER_DECODERS = ["t5", "mt5", "marian", "fsmt", "bart", "mbart", "m2m_100"]
DECODERS = ["gpt2", "llama", "mistral", "qwen2", "qwen3", "gemma2", "gemma3_text"]
ARCHITECTURES = ENCODER_DECODERS + DECODERS
_ANY_DECODER = [*DECODERS, "phi3", "olmo2"]  # the package names neither of these two

BOS, PAD, EOS, UNK = range(4)
WORDS = ["the", "red", "big", "cat", "dog", "file", "die", "der", "rot", "Katze", "Hund", "Datei"]
# Like T5's, this vocabulary has no angle brackets or braces.
CHARACTERS = "▁" + string.ascii_letters + string.digits + "%$.,:/[]"
PIECES = ["<s>", "<pad>", "</s>", "<unk>", *CHARACTERS, *("▁" + word for word in WORDS)]
VOCABULARY = len(PIECES)
WIDTH = 32

PAIRS = [
    ("the cat", "die Katze"),
    ("the dog", "der Hund"),
    ("the red file", "die rote Datei"),
    ("the big dog", "der grosse Hund"),
    ("the red cat sleeps", "die rote Katze ruht"),
    ("open the file %s", "Datei %s laden"),
    ("a big cat", "eine grosse Katze"),
    ("no dog", "kein Hund"),
]


def tiny_tokenizer(architecture="t5"):
    backend = Tokenizer(models.Unigram([(piece, -1.0) for piece in PIECES], unk_id=UNK))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Metaspace()
    is_decoder = architecture in _ANY_DECODER
    if not is_decoder:
        backend.post_processor = processors.TemplateProcessing(
            single="$A </s>", special_tokens=[("</s>", EOS)]
        )
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        bos_token="<s>",
        pad_token="<pad>",
        eos_token="</s>",
        unk_token="<unk>",
        padding_side="left" if is_decoder else "right",
        model_input_names=["input_ids", "attention_mask"],
    )


def tiny_model(architecture="t5", seed=0, vocabulary=VOCABULARY, **config):
    ids = {"pad_token_id": PAD, "eos_token_id": EOS, "bos_token_id": BOS}
    config = ids | _sizes(architecture, vocabulary) | config
    auto = hf.AutoModelForCausalLM if architecture in _ANY_DECODER else hf.AutoModelForSeq2SeqLM
    with torch.random.fork_rng():
        model = auto.from_config(hf.AutoConfig.for_model(architecture, **config)).eval()
    model.generation_config = hf.GenerationConfig(**ids, decoder_start_token_id=EOS)
    with torch.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.ndim == 2 and parameter.requires_grad and "embed_positions" not in name:
                name = "tokens" if vocabulary in parameter.shape else name
            elif "embed_positions" not in name or architecture not in ("bart", "mbart"):
                continue
            rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
            parameter.copy_(torch.from_numpy(rng.normal(0, 0.3, parameter.shape)))
            if name == "tokens":
                parameter[EOS] *= 1.5  # so that some sequences end early
    return model


def _sizes(architecture, vocabulary):
    if architecture in ("t5", "mt5"):
        return {
            "vocab_size": vocabulary,
            "d_model": WIDTH,
            "d_kv": 8,
            "d_ff": 48,
            "num_layers": 2,
            "num_heads": 4,
        }
    if architecture == "gpt2":
        return {"vocab_size": vocabulary, "n_embd": WIDTH, "n_layer": 2, "n_head": 4, "n_positions": 192}
    if architecture in _ANY_DECODER:
        return {
            "vocab_size": vocabulary,
            "hidden_size": WIDTH,
            "intermediate_size": 48,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "head_dim": 8,
            "max_position_embeddings": 192,
            **({"sliding_window": 6} if architecture in ("mistral", "gemma2", "gemma3_text") else {}),
        }
    per_side = {"layers": 2, "attention_heads": 4, "ffn_dim": 48}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in per_side.items()}
    sizes |= {"d_model": WIDTH, "max_position_embeddings": 192, "scale_embedding": False}
    if architecture == "fsmt":
        return sizes | {"src_vocab_size": vocabulary, "tgt_vocab_size": vocabulary, "langs": ["en", "de"]}
    return sizes | {"vocab_size": vocabulary}
