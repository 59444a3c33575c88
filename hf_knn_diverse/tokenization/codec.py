"""Text to token ids and back, for one model and one task."""

import copy
import functools
import re
import threading
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel, PreTrainedTokenizerBase, TokenizersBackend

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.languages import closest_code, is_own_letter
from hf_knn_diverse.tokenization import fsmt
from hf_knn_diverse.tokenization.characters import LOST
from hf_knn_diverse.tokenization.stand_ins import StandIns, protected_pattern
from hf_knn_diverse.tokenization.task import Task
from hf_knn_diverse.tokenization.templates import end_of_turn

# As vocabularies spell it. A language model's translation stops there.
_LINE_BREAK = re.compile("[\nĊ]|<0x0A>")


class Codec:
    """The tokenization that the store and the translator share, so that queries are made as keys were."""

    def __init__(self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, task: Task) -> None:
        self.task = task
        self.tokenizer = with_languages(tokenizer, task)
        self._lock = threading.RLock()  # a tokenizer may switch to another mode for targets
        self._decode = _decoder_of(self.tokenizer)
        self.is_encoder_decoder: bool = model.config.is_encoder_decoder
        self.eos_id: int = tokenizer.eos_token_id if tokenizer.eos_token else tokenizer.sep_token_id  # FSMT
        self._end_of_turn = None if self.is_encoder_decoder else end_of_turn(tokenizer)
        self._prompt_limit = (
            getattr(model.config.get_text_config(decoder=True), "max_position_embeddings", None) or 512
        ) // 2
        specials = (each.content for each in tokenizer.added_tokens_decoder.values() if each.special)
        self._protected = protected_pattern(specials)
        self.pad_id: int = self.eos_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        # FSMT's tokenizer looks up even a target in the source's vocabulary.
        by_id = tokenizer.decoder if hasattr(tokenizer, "tgt_vocab_file") else {}
        self._target_vocabulary = {piece: token for token, piece in by_id.items()}
        self.unknown_id: int | None = tokenizer.unk_token_id
        self._substitutes = [token for token in map(self.token_id, "qx") if token is not None]
        self.no_repeat_ngram_size: int = model.generation_config.no_repeat_ngram_size or 0
        self.start_ids = self._start_ids(model)  # what the decoder holds before the first word
        self.end_ids = self._end_ids(model)
        self.banned_ids = self._banned_ids(model)
        self.survives = functools.lru_cache(maxsize=65_536)(self._round_trips)
        self._is_lacking = functools.lru_cache(maxsize=65_536)(self._holds_unknown)
        self._is_to_carry_over = functools.lru_cache(maxsize=65_536)(self._holds_foreign_unknown)
        self.cannot_write = functools.lru_cache(maxsize=65_536)(self._writes_unknown)

    def stand_ins(self, source: str, *targets: str, verbatim: Sequence[str] = ()) -> StandIns:
        return StandIns([source, *targets], self.survives, self._is_to_carry_over, self._protected, verbatim)

    def encode_sources(
        self, sources: Sequence[str], examples: Sequence[Sequence[Pair]] | None = None
    ) -> list[list[int]]:
        """The model's inputs. One whose examples would take over half of its positions goes without them."""
        shown = ([self._hidden(pair) for pair in its] for its in examples or [()] * len(sources))
        prompts = list(map(self.task.prompt, sources, shown, strict=True))
        with self._lock:
            found = self.tokenizer(prompts, verbose=False)["input_ids"] if prompts else []
        pairs = zip(sources, found, strict=True)
        return [
            self.encode_sources([text])[0] if examples and len(ids) > self._prompt_limit else ids
            for text, ids in pairs
        ]

    def _hidden(self, pair: Pair) -> Pair:
        hide = self.stand_ins(*pair).hide
        return hide(pair[0]), hide(pair[1])

    def encode_targets(self, targets: Sequence[str]) -> list[list[int]]:
        """The tokens that follow `start_ids`, EOS included."""
        if not self.is_encoder_decoder and not self.task.template[-1].isspace():
            targets = [" " + target for target in targets]
        return [[*ids, self._last_token] for ids in self.target_pieces(targets)]

    def target_pieces(self, texts: Sequence[str]) -> list[list[int]]:
        if vocabulary := self._target_vocabulary:
            return [fsmt.target_pieces(self.tokenizer, vocabulary, text) for text in texts]
        if not texts:
            return []
        with self._lock:
            return self.tokenizer(text_target=list(texts), add_special_tokens=False, verbose=False)[
                "input_ids"
            ]

    def token_id(self, piece: str) -> int | None:
        """The target token that is spelled exactly so, if there is one."""
        with self._lock:
            vocabulary = self._target_vocabulary
            token = vocabulary.get(piece) if vocabulary else self.tokenizer.convert_tokens_to_ids(piece)
        return None if token == self.unknown_id else token

    def decode(self, ids: Sequence[int]) -> str:
        """The text, with `LOST` for each unknown token."""
        if self.unknown_id not in ids or not self._may_write_unknown:
            with self._lock:
                return self._decode(ids, skip_special_tokens=True)
        # Tokenizers differ in the space that they put around it, so two letters take its place in turn.
        one, other = (
            self.decode([new if id == self.unknown_id else id for id in ids]) for new in self._substitutes
        )
        return "".join(a if a == b else LOST for a, b in zip(one, other, strict=False))

    def decode_translation(self, ids: Sequence[int]) -> str:
        text = self.decode(ids).strip()
        return text if self.is_encoder_decoder else text.partition("\n")[0].rstrip()

    def unknown_characters(self, text: str) -> list[str]:
        """The characters of a source that become the unknown token."""
        return list(filter(self._is_lacking, dict.fromkeys(text)))

    def pad(self, sequences: Sequence[Sequence[int]], left: bool = False) -> tuple[Tensor, Tensor]:
        """Ids and their attention mask, each (sequences, longest)."""
        lengths = torch.tensor([len(ids) for ids in sequences])
        mask = torch.arange(int(lengths.max())) < lengths[:, None]
        mask = mask.flip(1) if left else mask
        ids = torch.full(mask.shape, self.pad_id)
        ids[mask] = torch.tensor([token for ids in sequences for token in ids], dtype=torch.long)
        return ids, mask.long()

    @functools.cached_property
    def _last_token(self) -> int:
        """The token that the model ends a translation with: a line break after examples, or else EOS."""
        line_break = self.target_pieces(["\n"])[0][-1:] if self.task.takes_examples else []
        return next(token for token in (*line_break, self._end_of_turn, self.eos_id) if token in self.end_ids)

    def _round_trips(self, text: str) -> bool:
        return self.decode(self.target_pieces([text])[0]).strip() == text

    def _holds_unknown(self, text: str) -> bool:
        with self._lock:
            ids = self.tokenizer.encode(text, add_special_tokens=False, verbose=False)
        return self.unknown_id != self.eos_id and self.unknown_id in ids

    def _holds_foreign_unknown(self, text: str) -> bool:
        """A rare letter of the source's own script, if not Latin, is part of a word to translate."""
        lang = self.task.source_lang
        is_own = len(text) == 1 and is_own_letter(text, lang) and not is_own_letter(text, "en")
        return not is_own and self._holds_unknown(text)

    def _writes_unknown(self, text: str) -> bool:
        return self.unknown_id != self.eos_id and self.unknown_id in self.target_pieces([text])[0]

    @functools.cached_property
    def _may_write_unknown(self) -> bool:
        """A tokenizer that spells in bytes has no use for the token, though it may have one."""
        return len(self._substitutes) == 2 and self._writes_unknown("\U00010330")  # a Gothic letter

    def _start_ids(self, model: PreTrainedModel) -> list[int]:
        if not self.is_encoder_decoder:
            return []
        frame = self.tokenizer(text_target="")["input_ids"]
        if self.eos_id not in frame:
            raise UserError("The tokenizer does not end a target with EOS. Use the model's own tokenizer.")
        end = frame.index(self.eos_id)
        # mBART-25 writes the language after EOS, and starts decoding from it.
        return frame[end + 1 :] or [model.generation_config.decoder_start_token_id, *frame[:end]]

    def _end_ids(self, model: PreTrainedModel) -> list[int]:
        configured = model.generation_config.eos_token_id
        ids = [self.eos_id, *(configured if isinstance(configured, list) else [configured])]
        if not self.is_encoder_decoder:
            maybe = sorted(
                token for piece, token in self.tokenizer.get_vocab().items() if _LINE_BREAK.search(piece)
            )
            ids += [self._end_of_turn, *(token for token in maybe if "\n" in self.decode([token]))]
        return [token for token in dict.fromkeys(ids) if token is not None]

    def _banned_ids(self, model: PreTrainedModel) -> list[int]:
        """Tokens that would vanish from the text, and those that the model's own settings forbid."""
        config = model.generation_config
        single_bad_words = [ids[0] for ids in config.bad_words_ids or () if len(ids) == 1]
        ids = {
            *(set(self.tokenizer.all_special_ids) - {self.unknown_id if self._may_write_unknown else None}),
            *(
                token
                for token, each in self.tokenizer.added_tokens_decoder.items()
                if each.special and token != self.unknown_id
            ),
            *self.start_ids,
            *single_bad_words,
            *(config.suppress_tokens or ()),
        }
        # A tokenizer may know more tokens than its model, as bart-large-cnn's does.
        known = model.config.get_text_config(decoder=True).vocab_size
        return sorted(token for token in ids - set(self.end_ids) if token < known)


def _decoder_of(tokenizer: PreTrainedTokenizerBase) -> Callable[..., str]:
    """The backend's own is several times as fast, and serves unless the tokenizer's class adds to it."""
    kind = type(tokenizer)
    if kind.decode is TokenizersBackend.decode and kind._decode is TokenizersBackend._decode:
        return tokenizer.backend_tokenizer.decode
    return functools.partial(tokenizer.decode, clean_up_tokenization_spaces=False)


def with_languages(tokenizer: PreTrainedTokenizerBase, task: Task) -> PreTrainedTokenizerBase:
    """A private copy of a tokenizer that has a mode for targets, set to the task's languages."""
    if not hasattr(tokenizer, "set_tgt_lang_special_tokens"):
        return copy.deepcopy(tokenizer) if hasattr(tokenizer, "spm_target") else tokenizer  # Marian's has
    codes = getattr(tokenizer, "lang_code_to_id", None) or [
        token for token in tokenizer.get_added_vocab() if token.replace("_", "", 1).isalpha()
    ]
    tokenizer = copy.deepcopy(tokenizer)
    tokenizer.tgt_lang = closest_code(task.target_lang, codes)
    tokenizer.src_lang = closest_code(task.source_lang, codes)
    return tokenizer
