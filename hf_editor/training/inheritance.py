"""`--init`: a first model and tokenizer, from an EDITOR or from a pretrained translation model."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_editor.model.configuration_editor import EditorConfig
from hf_editor.model.modeling_editor import EditorForConditionalGeneration
from hf_editor.model.pretrained_editor import NO_PIECE
from hf_editor.model.sequences_editor import EOS, FIRST_WORD, PAD
from hf_editor.model.subwords_editor import scored_subwords
from hf_editor.model.tokenization_editor import EditorTokenizer
from hf_editor.settings import TrainingSettings
from hf_editor.training.growth import grown
from hf_editor.training.models import editor_config
from hf_editor.training.teacher import lessons
from hf_editor.training.vocabulary import is_spaced, update_lexicon
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.models.loading import load_model
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.languages import primary_language
from hf_knn_diverse.text.placeholders import PLACEHOLDER, masked

_WORD_START = "▁"  # SentencePiece's
_SPACED_WORD = re.compile(r" [^\W\d_]+")
_MOST_NEW_WORDS = 20_000


class Inheritance(NamedTuple):
    model: EditorForConditionalGeneration
    tokenizer: EditorTokenizer
    added_pairs: list[Pair]  # to train on, beside the corpus


def inherit(pairs: Sequence[Pair], settings: TrainingSettings, device: torch.device) -> Inheritance:
    model, tokenizer = load_model(str(settings.init), device)
    added: list[Pair] = []
    words: list[str] = []
    if isinstance(model, EditorForConditionalGeneration):
        _check_fit(model.config, settings)
    else:
        pretrained, its_tokenizer = model, tokenizer
        model, tokenizer = _editor_around(pretrained, its_tokenizer, pairs, settings)
        tokenizer.dictionary, added = lessons(
            pretrained, its_tokenizer, pairs, tokenizer.get_vocab(), settings
        )
        words = _whole_words(pairs, tokenizer.dictionary) if tokenizer.dictionary else []
    repairs = settings.uses_memory and model.config.recipe == "default"
    model, tokenizer = grown(model.cpu(), tokenizer, [*pairs, *added], words, repairs)
    update_lexicon(tokenizer, pairs, settings)
    # The corpus stays at least a third of what is trained on.
    return Inheritance(model, tokenizer, [*added, *list(pairs) * (len(added) // (2 * len(pairs)))])


def _check_fit(config: EditorConfig, settings: TrainingSettings) -> None:
    """An EDITOR's size and recipe win over the defaults, and must not go against other values."""
    languages = {"source_lang": config.source_lang, "target_lang": config.target_lang}
    for name, language in languages.items():
        if language and primary_language(language) != primary_language(getattr(settings, name)):
            raise UserError(f"{settings.init} translates {config.source_lang} to {config.target_lang}.")
    own = {"width": config.d_model, "layers": config.decoder_layers, "recipe": config.recipe}
    for name, value in own.items():
        if getattr(settings, name) not in (value, getattr(TrainingSettings, name)):
            raise UserError(f"{settings.init} has --{name} {value}, which stays. Give that, or leave it out.")


def _editor_around(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    pairs: Sequence[Pair],
    settings: TrainingSettings,
) -> tuple[EditorForConditionalGeneration, EditorTokenizer]:
    """With the pretrained vocabulary and encoder, new layers, and as yet no word that it can write."""
    special = {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
    by_id = sorted(tokenizer.get_vocab().items(), key=lambda item: item[1])
    own_ids = {
        piece.replace(_WORD_START, " "): number
        for piece, number in by_id
        if piece not in special and "<" not in piece[1:] and not piece.startswith("<0x")
    }
    if not model.config.is_encoder_decoder or not any(piece.startswith(_WORD_START) for piece, _ in by_id):
        raise UserError(
            f"--init takes an EDITOR, or an encoder-decoder with a SentencePiece vocabulary, such as T5 or "
            f"OPUS-MT. {settings.init} is neither."
        )
    if settings.recipe != "default":
        raise UserError("--init with a pretrained model needs --recipe default.")
    # Such a vocabulary is sorted by frequency, so Zipf's law gives each subword's probability.
    scores = {piece: math.log(0.1 / rank) for rank, piece in enumerate(own_ids, 10)}
    ours = EditorTokenizer(tokenizer_object=scored_subwords(scores, is_spaced([each for _, each in pairs])))
    config = editor_config(settings, FIRST_WORD + 1)
    config.pretrained_config = {
        name: value for name, value in model.config.to_diff_dict().items() if name != "dtype"
    }
    config.encoder_layers, config.readable_tokens = 1, len(ours)
    config.max_tokens = min(
        config.max_tokens, getattr(model.config, "max_position_embeddings", config.max_tokens)
    )
    editor = EditorForConditionalGeneration(config)
    pretrained = editor.transformer.pretrained
    assert pretrained
    pretrained.frozen.load_state_dict(model.get_encoder().state_dict())
    pretrained.pieces.fill_(NO_PIECE)
    pretrained.pieces[:, 0] = torch.tensor([*[tokenizer.unk_token_id] * FIRST_WORD, *own_ids.values()])
    pretrained.pieces[[PAD, EOS], 0] = torch.tensor([tokenizer.pad_token_id, tokenizer.eos_token_id])
    return editor, ours


def _whole_words(pairs: Sequence[Pair], dictionary: dict[str, str]) -> list[str]:
    """Those that get a token of their own. A model edits them faster than pieces, and cannot break them."""
    counts = Counter(word for source, target in pairs for word in _units(source) + 2 * _units(target))
    common = [word for word, count in counts.most_common(_MOST_NEW_WORDS) if count > 1]
    return [*common, *(word for entry in dictionary.values() for word in _units(entry))]


def _units(text: str) -> list[str]:
    """Words with the space in front of them, and placeholders with and without one."""
    placeholders = [each for each in PLACEHOLDER.findall(text) if " " not in each and "<" not in each[1:]]
    return [*_SPACED_WORD.findall(" " + masked(text)), *placeholders, *(" " + each for each in placeholders)]
