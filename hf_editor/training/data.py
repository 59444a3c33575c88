"""Training pairs: tokenized, given drafts, and cut into batches."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from hf_editor.memory import TranslationMemory
from hf_editor.model.sequences_editor import EOS, PAD, ragged
from hf_editor.model.tokenization_editor import Draft, EditorTokenizer
from hf_editor.settings import TrainingSettings
from hf_editor.token_rows import TEXTS_PER_CALL, TokenRows
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.text import Pair

MEMORY_SHARE = 0.75  # of the pairs that have a match; the rest keep the lexicon draft in practice
LENGTH_JITTER = 0.1  # batches of one exact length would each pull the length prediction their way
PAIR_FILES = ("sources", "targets")
MATCH_FILES = ("match_sources", "match_targets")


def write_corpus(
    folder: Path, pairs: Iterable[Pair], tokenizer: EditorTokenizer, memory: TranslationMemory | None = None
) -> None:
    """Tokenize the pairs and, with a `memory`, the closest other pair of each."""
    remaining = iter(tqdm(pairs, unit="pair", disable=None, delay=5, leave=False))
    while chunk := list(islice(remaining, TEXTS_PER_CALL)):
        columns = dict(zip(PAIR_FILES, zip(*chunk, strict=True), strict=True))
        if memory:
            matches = (
                match or ("", "") for match in memory.search(columns["sources"], exclude_identical=True)
            )
            columns |= zip(MATCH_FILES, zip(*matches, strict=False), strict=False)
        for name, texts in columns.items():
            TokenRows.encode(tokenizer, texts).append_to(folder / name)


class TrainingData:
    """Reads the folder of `write_corpus`."""

    def __init__(self, folder: Path, tokenizer: EditorTokenizer, settings: TrainingSettings) -> None:
        self.seed, self.tokenizer, self.has_drafts = settings.seed, tokenizer, settings.draft != "empty"
        self.sources, self.targets = (TokenRows.mapped(folder / name) for name in PAIR_FILES)
        self.matches = [TokenRows.mapped(folder / name) for name in MATCH_FILES if settings.uses_memory]
        self.longest = settings.max_pair_tokens
        self.sizes = np.maximum(self.sources.lengths, self.targets.lengths) + 1
        self.rows = np.flatnonzero(self.sizes <= settings.max_pair_tokens)
        self.too_long = len(self.sizes) - len(self.rows)
        if not len(self.rows):
            raise UserError(
                f"Every pair is over the limit of {settings.max_pair_tokens} tokens. "
                "Split the text into sentences, or raise --max-pair-tokens."
            )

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
        ids, origins = zip(
            *map(self._draft, rows.tolist(), torch.rand(len(rows)).tolist(), strict=True), strict=True
        )
        lengths = np.array(list(map(len, ids)))
        arrays = {
            "input_ids": sources,
            "attention_mask": sources != PAD,
            "draft_ids": ragged(np.fromiter(chain(*ids), np.int64), lengths)[:, : self.longest],
            "draft_origins": ragged(np.fromiter(chain(*origins), np.int64), lengths)[:, : self.longest],
            "labels": self.targets.padded(rows, EOS),
        }
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def _draft(self, row: int, draw: float) -> Draft:
        source, match = self.sources[row], [side[row] for side in self.matches]
        if any(match) and draw < MEMORY_SHARE:
            return self.tokenizer.match_draft(source, *match)
        return self.tokenizer.gloss_draft(source if self.has_drafts else [])
