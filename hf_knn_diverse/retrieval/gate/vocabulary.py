"""Which tokens a store's sources use.

At its first tokens, a translation looks like any other, and a store can lead it away from its source for
good. A source full of tokens that the store has never seen is a warning that comes in time.
"""

import base64
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hf_knn_diverse.tokenization.codec import Codec

_USUAL_QUANTILE = 0.9
_SMOOTHING_TOKENS = 4  # so that one new word in a short source means little
_PENALTY_PER_SHARE = 12.0
_MOST_PENALTY = 2.0  # a nearly exact match still counts
_SOURCES_PER_CHUNK = 10_000


@dataclass(frozen=True)
class Vocabulary:
    seen: str  # one bit per token id, in base64
    ignored: Sequence[int]  # the template's tokens and the special ones
    usual_novelty: float  # the share of unseen tokens that the store's own sources reach
    template: Sequence[int] = ()  # the tokens of the template's words, which every input must hold

    @classmethod
    def of(cls, codec: Codec, sources: Iterable[str], sample: Iterable[str]) -> Vocabulary:
        """Each source of the `sample` is measured against all the others."""
        ignored = {*codec.encode_sources([""])[0], *codec.tokenizer.all_special_ids}
        counts = Counter(token for tokens in _token_sets(codec, sources) for token in tokens)
        own = (tokens - ignored for tokens in _token_sets(codec, sample))
        novelties = [_novelty([counts[token] > 1 for token in tokens]) for tokens in own]
        in_every_prompt = set.intersection(*map(set, codec.encode_sources(["", "a", "Z.", "1"])))
        # Spaces and punctuation may merge with a source's own.
        template = sorted(
            token
            for token in in_every_prompt - {*codec.tokenizer.all_special_ids, *codec.banned_ids}
            if any(map(str.isalpha, codec.tokenizer.decode([token])))
        )
        usual_novelty = float(np.quantile(novelties, _USUAL_QUANTILE))
        return cls("", sorted(ignored), usual_novelty, template)._with(counts)

    def extended(self, codec: Codec, sources: Iterable[str]) -> Vocabulary:
        return self._with(set().union(*_token_sets(codec, sources)))

    def novelty_penalty(self, sources: Iterable[Sequence[int]]) -> np.ndarray:
        """For each tokenised source, how far to lower the gate's distance limit."""
        seen, ignored = self._bits(), set(self.ignored)
        known = ([token < len(seen) and seen[token] for token in set(ids) - ignored] for ids in sources)
        excess = np.array([_novelty(each) for each in known], np.float32) - self.usual_novelty
        return (_PENALTY_PER_SHARE * excess).clip(0, _MOST_PENALTY)

    def _bits(self) -> np.ndarray:
        return np.unpackbits(np.frombuffer(base64.b64decode(self.seen), np.uint8))

    def _with(self, tokens: Iterable[int]) -> Vocabulary:
        is_seen = np.bincount([*np.flatnonzero(self._bits()), *tokens]) > 0
        return replace(self, seen=base64.b64encode(np.packbits(is_seen).tobytes()).decode())


def _novelty(is_known: Sequence[bool]) -> float:
    return (len(is_known) - np.count_nonzero(is_known)) / (len(is_known) + _SMOOTHING_TOKENS)


def _token_sets(codec: Codec, sources: Iterable[str]) -> Iterator[set[int]]:
    hidden = (codec.stand_ins(source).hide(source) for source in sources)
    while chunk := list(itertools.islice(hidden, _SOURCES_PER_CHUNK)):
        yield from map(set, codec.encode_sources(chunk))
