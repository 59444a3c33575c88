"""Learning the subword vocabulary."""

import json
from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from .sequences_editor import EOS

SPECIAL_TOKENS = {  # in the order of their ids
    "pad_token": "<pad>",
    "bos_token": "<s>",
    "eos_token": "</s>",
    "mask_token": "<placeholder>",
    "unk_token": "<unk>",
}
# Letters, digits and punctuation never merge with each other, so no subword can spell a special token.
PIECES = r" ?[\p{L}\p{M}]+| ?\p{N}+| ?[^\s\p{L}\p{M}\p{N}]+|\s+(?!\S)|\s+"


def train_subwords(texts: Iterable[str], vocab_size: int, spaced: bool = True) -> Tokenizer:
    """Byte-pair encoding over characters, with bytes for those it has not seen. No text is normalised.

    In a `spaced` language, a text gets a space in front, so that its first word is cut like any other.
    """
    learner = _new_backend(models.BPE(), spaced)
    reserved = [*SPECIAL_TOKENS.values(), *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        min_frequency=2,
        special_tokens=reserved,
        limit_alphabet=(vocab_size - len(reserved)) * 3 // 4,
        max_token_length=24,
        show_progress=False,
    )
    learner.train_from_iterator(texts, trainer)
    # The trainer made the bytes special tokens, which decoding would skip. Only its merges go on.
    learned = json.loads(learner.to_str())["model"]
    merges = [tuple(merge) for merge in learned["merges"]]
    return _new_backend(models.BPE(learned["vocab"], merges, byte_fallback=True), spaced)


def _new_backend(model: models.Model, spaced: bool) -> Tokenizer:
    backend = Tokenizer(model)
    if spaced:
        backend.normalizer = normalizers.Prepend(" ")
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(PIECES), "isolated")
    backend.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", EOS)])
    backend.decoder = decoders.Sequence(
        [decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", int(spaced), 0)]
    )
    return backend
