"""FSMT's targets. Its tokenizer would give them the source language's rules, merges and vocabulary."""

from collections.abc import Mapping
from typing import Any

_WORD_END = "</w>"


def target_pieces(tokenizer: Any, vocabulary: Mapping[str, int], text: str) -> list[int]:
    """By the target language's Moses rules, in the target's vocabulary."""
    lang, text = tokenizer.tgt_lang, text.lower() if tokenizer.do_lower_case else text
    ids = []
    for word in filter(None, tokenizer.moses_tokenize(tokenizer.moses_pipeline(text, lang), lang)):
        pieces = tokenizer.bpe(word).split(" ")
        # Only the source's merges come with a checkpoint. They serve where both languages share them.
        if not all(piece in vocabulary for piece in pieces) or not _shares_merges(tokenizer):
            pieces = _longest_pieces(word + _WORD_END, vocabulary)
        ids += [vocabulary.get(piece, tokenizer.unk_token_id) for piece in pieces]
    return ids


def _shares_merges(tokenizer: Any) -> bool:
    return len(tokenizer.encoder) == len(tokenizer.decoder)


def _longest_pieces(word: str, vocabulary: Mapping[str, int]) -> list[str]:
    pieces = []
    while word:
        ends = [len(word), *range(len(word) - len(_WORD_END) - 1, 0, -1)]  # the last piece keeps a letter
        end = next((end for end in ends if word[:end] in vocabulary), ends[-1])
        pieces.append(word[:end])
        word = word[end:]
    return pieces
