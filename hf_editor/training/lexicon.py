"""A bilingual lexicon from co-occurrence (Oya and Yoshinaga)."""

import numpy as np

from hf_editor.model.lexicon_editor import Lexicon, LexiconEntry
from hf_editor.model.sequences_editor import FIRST_WORD
from hf_editor.settings import MIN_CORRELATION, MIN_SHARE
from hf_editor.token_rows import TokenRows

CELLS_PER_CHUNK = 2**23


def build_lexicon(
    sources: TokenRows,
    targets: TokenRows,
    vocab_size: int,
    min_correlation: float = MIN_CORRELATION,
    min_share: float = MIN_SHARE,
) -> Lexicon:
    """Give each source token the target token whose occurrence in a pair correlates best with its own.

    An entry is dropped if Pearson's correlation is under `min_correlation`, or if the target is in
    less than `min_share` of the source token's sentences. Bytes of rare characters get no entries.
    """
    pairs = len(sources)
    by_source = sources.occurrences(vocab_size).T.tocsr()  # (vocabulary, pairs)
    by_pair = targets.occurrences(vocab_size)  # (pairs, vocabulary)
    source_rates, target_rates = by_source.sum(1) / pairs, by_pair.sum(0) / pairs
    source_spread, target_spread = (np.sqrt(rates * (1 - rates)) for rates in (source_rates, target_rates))
    target_spread[:FIRST_WORD] = 0

    lexicon: Lexicon = {}
    varying = np.flatnonzero(source_spread[FIRST_WORD:]) + FIRST_WORD
    for chunk in np.array_split(varying, 1 + len(varying) * vocab_size // CELLS_PER_CHUNK):
        both = (by_source[chunk] @ by_pair).toarray() / pairs
        covariance = both - np.outer(source_rates[chunk], target_rates)
        spread = np.outer(source_spread[chunk], target_spread)
        correlation = np.divide(covariance, spread, out=np.full_like(both, -np.inf), where=spread > 0)
        for row, (source, target) in enumerate(
            zip(chunk.tolist(), correlation.argmax(1).tolist(), strict=True)
        ):
            share = both[row, target] / source_rates[source]
            if correlation[row, target] >= min_correlation and share >= min_share:
                lexicon[source] = LexiconEntry(target, float(correlation[row, target]), float(share))
    return lexicon
