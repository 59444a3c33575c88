"""Learning the subword vocabulary."""

import json
from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

from .sequences_editor import EOS, UNKNOWN

SPECIAL_TOKENS = {  # in the order of their ids
    "pad_token": "<pad>",
    "bos_token": "<s>",
    "eos_token": "</s>",
    "mask_token": "<placeholder>",
    "unk_token": "<unk>",
}
# Letters, digits and punctuation never merge with each other, so no subword can spell a special token.
PIECES = r" ?[\p{L}\p{M}]+| ?\p{N}+| ?[^\s\p{L}\p{M}\p{N}]+|\s+(?!\S)|\s+"

WORDS = r" ?[^\s<]+| ?<|\s"  # for a vocabulary of another's making; "<" stands alone for the same reason
RESERVED = [*SPECIAL_TOKENS.values(), *(f"<0x{byte:02X}>" for byte in range(256))]


def train_subwords(texts: Iterable[str], vocab_size: int, spaced: bool = True) -> Tokenizer:
    """Byte-pair encoding over characters, with bytes for those it has not seen. No text is normalised.

    In a `spaced` language, a text gets a space in front, so that its first word is cut like any other.
    """
    learner = _new_backend(models.BPE(), spaced)
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        min_frequency=2,
        special_tokens=RESERVED,
        limit_alphabet=(vocab_size - len(RESERVED)) * 3 // 4,
        max_token_length=24,
        show_progress=False,
    )
    learner.train_from_iterator(texts, trainer)
    # The trainer made the bytes special tokens, which decoding would skip. Only its merges go on.
    learned = json.loads(learner.to_str())["model"]
    merges = [tuple(merge) for merge in learned["merges"]]
    return _new_backend(models.BPE(learned["vocab"], merges, byte_fallback=True), spaced)


def scored_subwords(log_probs: dict[str, float], spaced: bool) -> Tokenizer:
    """Cuts a text into the likeliest of the given subwords, with bytes for what they cannot spell."""
    vocabulary = list((dict.fromkeys(RESERVED, min(log_probs.values())) | log_probs).items())
    return _new_backend(models.Unigram(vocabulary, UNKNOWN, byte_fallback=True), spaced, WORDS)


def _new_backend(model: models.Model, spaced: bool, pieces: str = PIECES) -> Tokenizer:
    backend = Tokenizer(model)
    if spaced:
        backend.normalizer = normalizers.Prepend(" ")
    backend.pre_tokenizer = pre_tokenizers.Split(Regex(pieces), "isolated")
    backend.post_processor = processors.TemplateProcessing(single="$A </s>", special_tokens=[("</s>", EOS)])
    backend.decoder = decoders.Sequence(
        [decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", int(spaced), 0)]
    )
    return backend
