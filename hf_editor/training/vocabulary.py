"""Learning a run's tokenizer, and handing it to other processes and to a resumed run."""

from collections.abc import Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from hf_editor.model.lexicon_editor import LexiconEntry
from hf_editor.model.tokenization_editor import EditorTokenizer
from hf_editor.settings import TrainingSettings
from hf_editor.token_rows import TokenRows
from hf_editor.training.dictionary import build_dictionary
from hf_editor.training.lexicon import build_lexicon
from hf_editor.training.spool import Spool
from hf_knn_diverse.text import Pair

MIN_COUNT = 3  # a token that is rarer than this correlates with chance neighbours
MOST_ALIGNED_PAIRS = 20_000


def train_tokenizer(pairs: Sequence[Pair], settings: TrainingSettings) -> EditorTokenizer:
    """One vocabulary for both languages, with the lexicon if the model will use drafts."""
    spaced = is_spaced([target for _, target in pairs])
    tokenizer = EditorTokenizer.train(chain.from_iterable(pairs), settings.vocab_size, spaced)
    tokenizer.repairs_matches = settings.uses_memory and settings.recipe == "default"
    update_lexicon(tokenizer, pairs, settings)
    return tokenizer


def update_lexicon(tokenizer: EditorTokenizer, pairs: Sequence[Pair], settings: TrainingSettings) -> None:
    """The corpus's entries replace those that the tokenizer has, except for sources that it seldom holds."""
    if settings.architecture != "editor" or settings.draft == "empty":
        return
    if tokenizer.dictionary:
        aligned = evenly(pairs, MOST_ALIGNED_PAIRS)
        tokenizer.dictionary = build_dictionary(aligned, tokenizer.dictionary, settings.min_share)
        return
    sources, targets = (TokenRows.encode(tokenizer, side) for side in zip(*pairs, strict=True))
    counts, old = np.bincount(sources.tokens, minlength=len(tokenizer)), tokenizer.lexicon
    new = build_lexicon(sources, targets, len(tokenizer), settings.min_correlation, settings.min_share)
    tokenizer.lexicon = old | new | {source: old[source] for source in old if counts[source] < MIN_COUNT}


def is_spaced(texts: Sequence[str]) -> bool:
    sample = "".join(texts[:: 1 + len(texts) // 10_000])
    return sample.count(" ") > len(sample) / 15  # Chinese, Japanese and Thai have far fewer


def evenly(pairs: Sequence[Pair] | Spool, most: int) -> list[Pair]:
    return list(islice(pairs, 0, None, -(-len(pairs) // most)))


def packed(tokenizer: EditorTokenizer) -> dict[str, Any]:
    """A tokenizer as plain data."""
    lexicon = {source: tuple(entry) for source, entry in tokenizer.lexicon.items()}
    return {
        "backend": tokenizer.backend_tokenizer.to_str(),
        "lexicon": lexicon,
        "dictionary": tokenizer.dictionary,
        "repairs_matches": tokenizer.repairs_matches,
    }


def unpacked(plain: dict[str, Any]) -> EditorTokenizer:
    tokenizer = EditorTokenizer(tokenizer_object=Tokenizer.from_str(plain["backend"]))
    tokenizer.lexicon = {source: LexiconEntry(*entry) for source, entry in plain["lexicon"].items()}
    tokenizer.dictionary = plain.get("dictionary", {})
    tokenizer.repairs_matches = plain.get("repairs_matches", False)
    return tokenizer
