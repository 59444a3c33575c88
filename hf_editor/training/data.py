"""Training pairs: tokenized, given drafts, and cut into batches."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
import torch
from torch import Tensor

from hf_editor.memory import TranslationMemory
from hf_editor.model.sequences_editor import EOS, PAD, Origin, Sequences
from hf_editor.model.tokenization_editor import EditorTokenizer
from hf_editor.settings import TrainingSettings
from hf_editor.token_rows import TokenRows
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.text import Pair

MEMORY_SHARE = 0.85  # of the pairs that have a match; the rest keep the lexicon draft in practice
LENGTH_JITTER = 0.1  # batches of one exact length would each pull the length prediction their way


class TrainingData:
    def __init__(self, pairs: Sequence[Pair], tokenizer: EditorTokenizer, settings: TrainingSettings) -> None:
        self.seed = settings.seed
        self.sources, self.targets = (TokenRows.encode(tokenizer, side) for side in zip(*pairs, strict=True))
        self.sizes = np.maximum(self.sources.lengths, self.targets.lengths) + 1
        self.rows = np.flatnonzero(self.sizes <= settings.max_pair_tokens)
        self.too_long = len(pairs) - len(self.rows)
        if not len(self.rows):
            raise UserError(
                f"Every pair is over the limit of {settings.max_pair_tokens} tokens. "
                "Split the text into sentences, or raise --max-pair-tokens."
            )

        self.entries = np.full(len(tokenizer), PAD)
        self.entries[list(tokenizer.lexicon)] = [entry.target for entry in tokenizer.lexicon.values()]
        self.memory = self.matches = None
        if settings.architecture == "editor" and settings.draft == "memory":
            self.memory = TranslationMemory(tokenizer, (pairs[row] for row in self.rows.tolist()))
            matches = self.memory.search([source for source, _ in pairs], exclude_identical=True)
            self.matches = TokenRows.encode(tokenizer, [match.target if match else "" for match in matches])

    @property
    def max_length_ratio(self) -> float:
        """Room for the placeholders of all but the oddest pairs."""
        ratios = self.targets.lengths[self.rows] / (self.sources.lengths[self.rows] + 1)
        return round(1.5 * float(np.quantile(ratios, 0.999)), 2)

    def batch_rows(self, tokens: int) -> Iterator[np.ndarray]:
        """Epoch after epoch of batches of similar length. The order depends only on the seed."""
        for epoch in count():
            rng = np.random.default_rng([self.seed, epoch])
            jittered = self.sizes[self.rows] * rng.lognormal(0, LENGTH_JITTER, len(self.rows))
            rows = self.rows[jittered.argsort()]
            ends = self.sizes[rows].cumsum()
            numbers = (ends - 1) * np.ceil(ends[-1] / tokens) // ends[-1]  # equal shares, with no runt
            batches = np.split(rows, np.flatnonzero(np.diff(numbers)) + 1)
            yield from (batches[number] for number in rng.permutation(len(batches)))

    def target_tokens(self, rows: np.ndarray) -> int:
        return int((self.targets.offsets[rows + 1] - self.targets.offsets[rows]).sum())

    def batch(self, rows: np.ndarray) -> dict[str, Tensor]:
        """The arguments of `EditorForConditionalGeneration.forward`."""
        sources = self.sources.padded(rows, EOS)
        draft = Sequences.from_tokens(self.entries[sources], Origin.LEXICON)
        if self.matches is not None:
            match = Sequences.from_tokens(self.matches.padded(rows, EOS), Origin.MEMORY)
            draft = match.where(match.is_text.any(1) & (torch.rand(len(rows)).numpy() < MEMORY_SHARE), draft)
        arrays = {
            "input_ids": sources,
            "attention_mask": sources != PAD,
            "draft_ids": draft.ids,
            "draft_origins": draft.origins,
            "labels": self.targets.padded(rows, EOS),
        }
        return {name: torch.from_numpy(array) for name, array in arrays.items()}
