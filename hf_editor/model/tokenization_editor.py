"""A subword tokenizer that also makes each source's draft."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from transformers import BatchEncoding, TokenizersBackend

from .lexicon_editor import LEXICON_FILE, read_lexicon, write_lexicon
from .repair_editor import marked_match
from .sequences_editor import EOS, PAD, Origin
from .subwords_editor import SPECIAL_TOKENS, train_subwords
from .words_editor import Word, looked_up, words_of

DRAFT_KEYS = ("draft_ids", "draft_origins")
TERMS = {Origin.TERM, Origin.TERM_TAIL}

Draft = tuple[list[int], list[int]]  # ids, and their origins


class EditorTokenizer(TokenizersBackend):
    """Returns `draft_ids` and `draft_origins` with the source's `input_ids`."""

    vocab_files_names = {"tokenizer_file": "tokenizer.json", "lexicon_file": LEXICON_FILE}  # noqa: RUF012
    model_input_names = ["input_ids", "attention_mask", *DRAFT_KEYS]  # noqa: RUF012

    def __init__(self, lexicon_file: str | None = None, **kwargs: Any) -> None:
        if lexicon_file is None and kwargs.get("tokenizer_file"):
            raise ValueError(f"The tokenizer's {LEXICON_FILE} is missing. Copy the whole model folder.")
        super().__init__(**SPECIAL_TOKENS | {"split_special_tokens": True} | kwargs)
        # The lexicon's entries are subwords. Those of a dictionary are words, and take their place.
        self.lexicon, self.dictionary = read_lexicon(Path(lexicon_file)) if lexicon_file else ({}, {})
        self.repairs_matches: bool = self.init_kwargs.setdefault("repairs_matches", False)

    @classmethod
    def convert_to_native_format(cls, trust_remote_code: bool = False, **kwargs: Any) -> dict[str, Any]:
        """Load `tokenizer.json` as it is. By default, a subclass would be rebuilt from its vocabulary."""
        return kwargs

    @classmethod
    def train(cls, texts: Iterable[str], vocab_size: int, spaced: bool = True) -> Self:
        """A tokenizer for both languages of `texts`, with an empty lexicon."""
        return cls(tokenizer_object=train_subwords(texts, vocab_size, spaced))

    def __call__(
        self,
        text: str | Sequence[str] | None = None,
        *args: Any,
        draft: str = "lexicon",
        text_draft: str | Sequence[str | None] | None = None,
        memory_draft: str | Sequence[str | None] | None = None,
        memory_source: str | Sequence[str | None] | None = None,
        constraints: Sequence[str] | Sequence[Sequence[str]] | None = None,
        return_tensors: str | None = None,
        **kwargs: Any,
    ) -> BatchEncoding:
        """Encode sources, each with its draft.

        A source's draft is its `text_draft`, which the model trusts, or else its `memory_draft`, the
        translation of the similar `memory_source`. `constraints` are target phrases; those that the text
        lacks follow it. A source with none of these gets what `draft` says: "lexicon" or "empty".
        """
        if text is None:
            return super().__call__(text, *args, return_tensors=return_tensors, **kwargs)
        if draft not in ("lexicon", "empty"):
            raise ValueError(f'draft is "lexicon" or "empty", not {draft!r}. Pass your own as text_draft.')
        encoded = dict(super().__call__(text, *args, **kwargs))
        single = isinstance(text, str)
        sources = [encoded["input_ids"]] if single else encoded["input_ids"]
        given = {
            "text_draft": text_draft,
            "memory_draft": memory_draft,
            "memory_source": memory_source,
            "constraints": constraints,
        }
        columns = [
            _per_source(name, [each] if single else each, len(sources)) for name, each in given.items()
        ]
        drafts = [
            self._draft(source, draft == "lexicon", *row)
            for source, *row in zip(sources, *columns, strict=True)
        ]
        for key, rows in zip(DRAFT_KEYS, zip(*drafts, strict=True), strict=True):
            padded = kwargs.get("padding") not in (None, False, "do_not_pad") or return_tensors
            encoded[key] = rows[0] if single else _pad_rows(rows) if padded else list(rows)
        return BatchEncoding(encoded, tensor_type=return_tensors, prepend_batch_axis=single)

    def pad(self, encoded_inputs: Any, *args: Any, **kwargs: Any) -> BatchEncoding:
        """Pad a batch, as data collators do. Drafts are padded to the longest of them."""
        if not isinstance(encoded_inputs, Mapping):
            encoded_inputs = {key: [row[key] for row in encoded_inputs] for key in encoded_inputs[0]}
        drafts = {key: _pad_rows(encoded_inputs[key]) for key in DRAFT_KEYS if key in encoded_inputs}
        return super().pad({**encoded_inputs, **drafts}, *args, **kwargs)

    def lexicon_draft(self, source_ids: Iterable[int]) -> list[int]:
        """Each source token's or word's entry, in source order."""
        return self.gloss_draft(source_ids)[0]

    def gloss_draft(self, source_ids: Iterable[int]) -> Draft:
        if not self.dictionary:
            ids = [self.lexicon[token].target for token in source_ids if token in self.lexicon]
            return ids, [Origin.LEXICON.value] * len(ids)
        words = self._glosses(words_of(source_ids, self._tokenizer))
        return _columns([each for word in words for each in word.as_gloss])

    def match_draft(
        self, source_ids: list[int], old_source_ids: list[int], old_target_ids: list[int]
    ) -> Draft:
        """A match's ids and their origins, which show what has changed if the model has learnt that."""
        if not (self.repairs_matches and old_source_ids):
            return old_target_ids, [Origin.MEMORY.value] * len(old_target_ids)
        new, old, target = (
            words_of(ids, self._tokenizer) for ids in (source_ids, old_source_ids, old_target_ids)
        )
        return _columns(marked_match(new, old, target, self._glosses))

    def _glosses(self, words: list[Word]) -> list[Word]:
        if self.dictionary:
            return looked_up(words, self.dictionary, self._tokenizer)
        return [
            Word(self._tokenizer.decode(ids), ids) for ids in (self.lexicon_draft(each.ids) for each in words)
        ]

    def _draft(
        self,
        source: list[int],
        glossed: bool,
        text: str | None,
        match: str | None,
        old_source: str | None,
        phrases: Sequence[str] | None,
    ) -> Draft:
        """EOS ends it, so that no draft is an empty tensor."""
        if isinstance(phrases, str):
            raise ValueError("constraints needs a list of phrases for each source.")
        if text is None and match is None and not phrases:
            ids, origins = self.gloss_draft(source if glossed else [])
            return [*ids, EOS], [*origins, Origin.MODEL.value]
        ids = self.encode((match or "") if text is None else text, add_special_tokens=False)
        origins = [Origin.TEXT.value] * len(ids)
        if text is None:
            ids, origins = self.match_draft(
                source, self.encode(old_source or "", add_special_tokens=False), ids
            )
        for phrase in filter(None, phrases or ()):
            term = self.encode(phrase, add_special_tokens=False)
            spans = (slice(start, start + len(term)) for start in range(len(ids)))
            free = (span for span in spans if ids[span] == term and TERMS.isdisjoint(origins[span]))
            span = next(free, slice(len(ids), None))
            ids[span], origins[span] = term, [Origin.TERM.value] + [Origin.TERM_TAIL.value] * (len(term) - 1)
        return [*ids, EOS], [*origins, Origin.MODEL.value]

    def _save_pretrained(
        self,
        save_directory: str,
        file_names: tuple[str, ...],
        legacy_format: bool | None = None,
        filename_prefix: str | None = None,
    ) -> tuple[str, ...]:
        path = Path(save_directory, f"{filename_prefix}-{LEXICON_FILE}" if filename_prefix else LEXICON_FILE)
        write_lexicon(self.lexicon, self.dictionary, path)
        return super()._save_pretrained(
            save_directory, (*file_names, str(path)), legacy_format, filename_prefix
        )


def _columns(tokens: list[tuple[int, Origin]]) -> Draft:
    return [token for token, _ in tokens], [origin.value for _, origin in tokens]


def _per_source(name: str, values: Any, count: int) -> Sequence[Any]:
    if values is None:
        return [None] * count
    if isinstance(values, str) or len(values) != count:
        raise ValueError(f"{name} needs one entry for each of the {count} sources.")
    return values


def _pad_rows(rows: Sequence[Sequence[int]]) -> list[list[int]]:
    width = max(map(len, rows))
    return [[*map(int, row), *[PAD] * (width - len(row))] for row in rows]
