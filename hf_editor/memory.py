"""Drafts from a translation memory: the target of the most similar source."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy import sparse
from transformers import TokenizersBackend

from hf_editor.model.sequences_editor import BOS, EOS
from hf_editor.settings import MIN_SIMILARITY
from hf_editor.token_rows import TokenRows
from hf_knn_diverse.text.source_text import normalized

FEATURES = 2**22  # hash buckets
MAX_POSTINGS = 1000  # a commoner feature is not indexed, which bounds the cost of a search
CANDIDATES = 32
QUERIES_PER_CHUNK = 256


class Match(NamedTuple):
    source: str
    target: str
    similarity: float  # 1 - edit distance / the longer length, over subwords


class TranslationMemory:
    """An inverted index shortlists the sources that share rare words, and edit distance picks one."""

    def __init__(
        self,
        tokenizer: TokenizersBackend,
        pairs: Iterable[tuple[str, str]],
        min_similarity: float = MIN_SIMILARITY,
    ) -> None:
        self.tokenizer, self.min_similarity = tokenizer, min_similarity
        self.pairs = list(
            {normalized(source): normalized(target) for source, target in pairs}.items()
        )  # a source's last translation counts
        self.sources = TokenRows.encode(tokenizer, [source for source, _ in self.pairs])
        features = _features(self.sources, range(len(self.sources)))
        postings = np.bincount(features.indices, minlength=FEATURES)[features.indices]
        lengths = np.diff(features.indptr).repeat(np.diff(features.indptr))
        weights = np.log1p(len(self.pairs) / postings) * (postings <= MAX_POSTINGS) / np.sqrt(lengths)
        features.data = weights.astype(np.float32)
        features.eliminate_zeros()
        self.index = features.T.tocsr()  # (features, sources)

    def search(self, sources: Sequence[str], exclude_identical: bool = False) -> list[Match | None]:
        """The best match of each source, or None if none is close. Training excludes identical sources."""
        queries = TokenRows.encode(self.tokenizer, list(map(normalized, sources)))
        matches = []
        for start in range(0, len(queries), QUERIES_PER_CHUNK):
            rows = range(len(queries))[start : start + QUERIES_PER_CHUNK]
            overlaps = _features(queries, rows) @ self.index
            for row, (first, last) in zip(rows, pairwise(overlaps.indptr), strict=True):
                best = np.argsort(-overlaps.data[first:last], kind="stable")[:CANDIDATES]
                matches.append(self._closest(queries[row], overlaps.indices[first + best], exclude_identical))
        return matches

    def _closest(self, query: list[int], candidates: np.ndarray, exclude_identical: bool) -> Match | None:
        scored = ((Levenshtein.normalized_similarity(query, self.sources[row]), row) for row in candidates)
        allowed = (
            each
            for each in scored
            if each[0] >= self.min_similarity and not (exclude_identical and each[0] == 1)
        )
        best = max(allowed, key=lambda each: each[0], default=None)
        return best and Match(*self.pairs[best[1]], best[0])


def _features(sentences: TokenRows, rows: range) -> sparse.csr_array:
    """Tokens, pairs of tokens, and the whole sentence, by which an identical source is always found."""

    def hashes(tokens: list[int]) -> list[int]:
        return [hash(item) % FEATURES for item in (*tokens, *pairwise([BOS, *tokens, EOS]), tuple(tokens))]

    matrix = TokenRows.from_lists(hashes(sentences[row]) for row in rows).occurrences(FEATURES)
    return matrix.astype(np.float32)
