"""What a pretrained model teaches, with the corpus as its store: a dictionary, and more pairs."""

import logging
import random
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_editor.settings import TrainingSettings
from hf_editor.training.dictionary import WORD
from hf_editor.training.distillation import sound_translations
from hf_editor.training.variations import variations
from hf_editor.training.vocabulary import evenly, is_spaced
from hf_knn_diverse.datastore.store import Datastore
from hf_knn_diverse.kernels.linear import can_pack
from hf_knn_diverse.text import Pair
from hf_knn_diverse.translator import DiverseTranslator

logger = logging.getLogger(__name__)

MOST_STORED_PAIRS = 20_000
MOST_WORDS = 30_000
LONGEST_ENTRY = 8  # tokens
MOST_WORDS_IN_AN_ENTRY = 2


def lessons(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    pairs: Sequence[Pair],
    subwords: dict[str, int],
    settings: TrainingSettings,
) -> tuple[dict[str, str], list[Pair]]:
    """Entries for the words of the corpus and the vocabulary, and translated variations of the sources.

    Both need spaces between words: the entries in both languages, and the variations in the source's.
    """
    pairs = evenly(pairs, MOST_STORED_PAIRS)
    sources, targets = ([pair[side] for pair in pairs] for side in (0, 1))
    if not is_spaced(sources):
        return {}, []
    task: dict[str, Any] = {
        name: getattr(settings, name) for name in ("source_lang", "target_lang", "template")
    }
    precision = "int8" if can_pack(next(model.parameters())) else None
    dictionary = {}
    if is_spaced(targets):
        whole_words = [each[1:] for each in sorted(subwords, key=subwords.__getitem__) if each[0] == " "]
        words = dict.fromkeys([*WORD.findall(" ".join(sources)), *filter(WORD.fullmatch, whole_words)])
        dictionary = _entries(DiverseTranslator(model, tokenizer, precision=precision, **task), words)
    varied = variations(
        sources, list(dictionary), settings.source_lang, settings.variations, random.Random(settings.seed)
    )
    if not varied:
        return dictionary, []
    logger.info("Translating %s variations of the sources.", f"{len(varied):,}")
    with tempfile.TemporaryDirectory() as folder:
        store = Datastore.build(model, tokenizer, pairs, Path(folder, "store"), **task)
        taught = sound_translations(
            DiverseTranslator(model, tokenizer, store, precision=precision), varied, beams=1
        )
        return dictionary, [(source, target) for source, target in zip(varied, taught, strict=True) if target]


def _entries(translator: DiverseTranslator, words: Iterable[str]) -> dict[str, str]:
    """A word that stays as it is needs none."""
    asked = [word for word in words if len(word) > 2 and not word.isupper()][:MOST_WORDS]
    logger.info("Translating %s words for the lexicon.", f"{len(asked):,}")
    answers = sound_translations(translator, asked, beams=1, keep_meaning=False, max_new_tokens=LONGEST_ENTRY)
    return {
        word: answer
        for word, answer in zip(asked, answers, strict=True)
        if answer and answer != word and _is_an_entry(answer)
    }


def _is_an_entry(text: str) -> bool:
    words = text.split()
    return len(set(words)) == len(words) <= MOST_WORDS_IN_AN_ENTRY and all(map(WORD.fullmatch, words))
