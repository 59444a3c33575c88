"""Finding the stored sources that are most like a new one. Both packages use this search."""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

import numpy as np
from rapidfuzz.distance import Levenshtein
from scipy import sparse

from hf_knn_diverse.text.lengths import WIDE_LETTER

FEATURES = 2**22  # hash buckets
MAX_POSTINGS = 1000  # a commoner feature is not indexed, which bounds the cost of a search
_CANDIDATES = 32
_QUERIES_PER_CHUNK = 256
_EDGE = -2  # before the first token and after the last
_WORD = re.compile(rf"{WIDE_LETTER.pattern}|\w+|\S")


def word_numbers(text: str) -> list[int]:
    """Tokens for a text that has no tokenizer at hand."""
    return [zlib.crc32(word.encode(errors="surrogatepass")) for word in _WORD.findall(text.casefold())]


class ClosestMatches:
    """An inverted index shortlists the sources that share rare tokens, and edit distance ranks those."""

    def __init__(self, sources: Sequence[Sequence[int]]) -> None:
        self._sources = sources
        features = _features(sources[row] for row in range(len(sources)))
        postings = np.bincount(features.indices, minlength=FEATURES)[features.indices]
        lengths = np.diff(features.indptr).repeat(np.diff(features.indptr))
        weights = np.log1p(len(sources) / postings) * (postings <= MAX_POSTINGS) / np.sqrt(lengths)
        features.data = weights.astype(np.float32)
        features.eliminate_zeros()
        self._index = features.T.tocsr()  # (features, sources)

    def __call__(self, queries: Iterable[Sequence[int]]) -> Iterator[list[tuple[int, float]]]:
        """For each query, some sources' numbers and similarities, the closest first.

        Similarity is 1 - edit distance / the longer length.
        """
        remaining = iter(queries)
        while chunk := list(islice(remaining, _QUERIES_PER_CHUNK)):
            overlaps = _features(chunk) @ self._index
            for query, (first, last) in zip(chunk, pairwise(overlaps.indptr), strict=True):
                best = np.argsort(-overlaps.data[first:last], kind="stable")[:_CANDIDATES]
                rows = overlaps.indices[first + best].tolist()
                scored = ((row, Levenshtein.normalized_similarity(query, self._sources[row])) for row in rows)
                yield sorted(scored, key=lambda each: -each[1])


def _features(sentences: Iterable[Sequence[int]]) -> sparse.csr_array:
    """Tokens, pairs of tokens, and the whole sentence, by which an identical source is always found."""
    ends = [0]

    def hashes(tokens: Sequence[int]) -> list[int]:
        items = (*tokens, *pairwise([_EDGE, *tokens, _EDGE]), (_EDGE, *tokens, _EDGE))
        found = sorted({hash(item) % FEATURES for item in items})
        ends.append(ends[-1] + len(found))
        return found

    columns = np.fromiter(chain.from_iterable(map(hashes, sentences)), np.int32)
    # SciPy widens all indices to their type.
    offsets = np.array(ends, sparse.get_index_dtype(maxval=len(columns)))
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, offsets), (len(ends) - 1, FEATURES))
