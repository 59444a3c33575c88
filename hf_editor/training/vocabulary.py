"""Learning a run's tokenizer, and handing it to other processes and to a resumed run."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from tokenizers import Tokenizer

from hf_editor.model.lexicon_editor import LexiconEntry
from hf_editor.model.tokenization_editor import EditorTokenizer
from hf_editor.settings import TrainingSettings
from hf_editor.token_rows import TokenRows
from hf_editor.training.lexicon import build_lexicon
from hf_knn_diverse.text import Pair


def train_tokenizer(pairs: Sequence[Pair], settings: TrainingSettings) -> EditorTokenizer:
    """One vocabulary for both languages, with the lexicon if the model will use drafts."""
    sample = "".join(target for _, target in pairs[:: 1 + len(pairs) // 10_000])
    spaced = sample.count(" ") > len(sample) / 15  # Chinese, Japanese and Thai have far fewer spaces
    tokenizer = EditorTokenizer.train(chain.from_iterable(pairs), settings.vocab_size, spaced)
    if settings.architecture == "editor" and settings.draft != "empty":
        sources, targets = (TokenRows.encode(tokenizer, side) for side in zip(*pairs, strict=True))
        tokenizer.lexicon = build_lexicon(
            sources, targets, len(tokenizer), settings.min_correlation, settings.min_share
        )
    return tokenizer


def packed(tokenizer: EditorTokenizer) -> dict[str, Any]:
    """A tokenizer as plain data."""
    lexicon = {source: tuple(entry) for source, entry in tokenizer.lexicon.items()}
    return {"backend": tokenizer.backend_tokenizer.to_str(), "lexicon": lexicon}


def unpacked(plain: dict[str, Any]) -> EditorTokenizer:
    tokenizer = EditorTokenizer(tokenizer_object=Tokenizer.from_str(plain["backend"]))
    tokenizer.lexicon = {source: LexiconEntry(*entry) for source, entry in plain["lexicon"].items()}
    return tokenizer
