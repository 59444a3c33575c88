"""What the main process does before the first step: read the corpus, make a tokenizer, and tokenize."""

import logging
import tempfile
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import torch

from hf_editor.memory import TranslationMemory
from hf_editor.settings import TrainingSettings
from hf_editor.training.checkpoints import RunFolder, fingerprint
from hf_editor.training.data import write_corpus
from hf_editor.training.inheritance import inherit
from hf_editor.training.spool import Spool
from hf_editor.training.vocabulary import evenly, packed, train_tokenizer, unpacked
from hf_knn_diverse.corpus import Corpora, iter_pairs
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.metrics import corpus_bleu
from hf_knn_diverse.text import Pair

logger = logging.getLogger(__name__)

SAMPLE_SIZE = 500_000  # pairs, from which the vocabulary and the lexicon are learnt


@dataclass(frozen=True)
class Prepared:
    folder: RunFolder
    state: dict[str, Any]  # of a stopped run or, without its `progress`, of a new one
    dev: list[Pair]
    memory: TranslationMemory | None = None  # of the corpus, for the dev set's drafts


def prepare(
    corpus: Corpora,
    valid: Corpora,
    output: Path,
    settings: TrainingSettings,
    overwrite: bool,
    device: torch.device,
) -> Prepared:
    """A stopped run that is resumed keeps its tokenizer and its tokenized corpus."""
    languages = settings.source_lang, settings.target_lang
    dev = list(iter_pairs(valid, *languages))
    if not dev:
        raise UserError("The dev corpus needs at least one pair.")
    # A bad BLEU tokenizer fails before any work.
    corpus_bleu([dev[0][1]], [dev[0][1]], settings.target_lang, settings.tokenize)
    with tempfile.TemporaryFile() as file:
        pairs = Spool(iter_pairs(corpus, *languages), file)
        if not len(pairs):
            raise UserError("The training corpus needs at least one pair.")
        folder = RunFolder(output, settings, fingerprint(chain(pairs, dev)))
        state = folder.open(overwrite) or _first_state(pairs, settings, device)
        tokenizer = unpacked(state["subwords"])
        memory = TranslationMemory(tokenizer, pairs) if settings.uses_memory else None
        if not folder.corpus.exists():
            logger.info("Tokenizing %s pairs.", f"{len(pairs):,}")
            every_pair = chain(pairs, state.get("added_pairs", ()))
            folder.save_corpus(lambda path: write_corpus(path, every_pair, tokenizer, memory))
    return Prepared(folder, state, dev, memory)


def _first_state(pairs: Spool, settings: TrainingSettings, device: torch.device) -> dict[str, Any]:
    sample = evenly(pairs, SAMPLE_SIZE)
    if not settings.init:
        return {"subwords": packed(train_tokenizer(sample, settings))}
    torch.manual_seed(settings.seed)
    model, tokenizer, added = inherit(sample, settings, device)
    config, weights = model.config.to_diff_dict(), model.cpu().state_dict()
    return {"subwords": packed(tokenizer), "config": config, "model": weights, "added_pairs": added}
