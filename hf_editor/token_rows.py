"""A tokenized corpus, at four bytes a token."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
from scipy import sparse
from transformers import TokenizersBackend

from hf_editor.model.sequences_editor import ragged

TEXTS_PER_CALL = 10_000


@dataclass(frozen=True)
class TokenRows:
    tokens: np.ndarray  # every row's, end to end, without special tokens
    offsets: np.ndarray  # (rows + 1,)

    @classmethod
    def from_lists(cls, rows: Iterable[Sequence[int]]) -> Self:
        offsets = [0]

        def counted(row: Sequence[int]) -> Sequence[int]:
            offsets.append(offsets[-1] + len(row))
            return row

        tokens = np.fromiter(chain.from_iterable(map(counted, rows)), np.int32)
        return cls(tokens, np.array(offsets))

    @classmethod
    def encode(cls, tokenizer: TokenizersBackend, texts: Sequence[str]) -> Self:
        backend = tokenizer.backend_tokenizer
        # transformers leaves its last call's settings on the backend.
        backend.no_padding()
        backend.no_truncation()
        chunks = (texts[start : start + TEXTS_PER_CALL] for start in range(0, len(texts), TEXTS_PER_CALL))
        batches = (backend.encode_batch_fast(chunk, add_special_tokens=False) for chunk in chunks)
        return cls.from_lists(encoding.ids for batch in batches for encoding in batch)

    @classmethod
    def mapped(cls, path: Path) -> Self:
        """What `append_to` wrote. The tokens stay in their file, which processes share."""
        lengths = np.fromfile(path.with_suffix(".lengths"), np.int32)
        tokens = np.memmap(path.with_suffix(".tokens"), np.int32, "r") if lengths.any() else lengths[:0]
        return cls(np.asarray(tokens), np.append(0, lengths.cumsum()))

    def append_to(self, path: Path) -> None:
        for suffix, numbers in ((".tokens", self.tokens), (".lengths", self.lengths.astype(np.int32))):
            with path.with_suffix(suffix).open("ab") as file:
                file.write(numbers.tobytes())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> list[int]:
        return self.tokens[self.offsets[row] : self.offsets[row + 1]].tolist()

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def padded(self, rows: np.ndarray, end: int) -> np.ndarray:
        """The given rows, each followed by `end` and then by padding."""
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        ends = lengths.cumsum()
        tokens = self.tokens[np.arange(ends[-1]) + (starts - ends + lengths).repeat(lengths)]
        return ragged(np.insert(tokens.astype(np.int64), ends, end), lengths + 1)

    def occurrences(self, columns: int) -> sparse.csr_array:
        """(rows, columns): 1 where a row holds a token, however often."""
        flags = np.ones(len(self.tokens), bool)
        # scipy widens every index to the type of the offsets.
        offsets = self.offsets.astype(sparse.get_index_dtype(maxval=len(self.tokens)))
        matrix = sparse.csr_array((flags, self.tokens.copy(), offsets), (len(self), columns))
        matrix.sum_duplicates()
        return matrix.astype(np.int32)
