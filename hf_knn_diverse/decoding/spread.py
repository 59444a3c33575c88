"""Spread search: one beam, whose members are picked at every step to be likely and unlike each other.

Each pick is the contender with the best mean log-probability, less a cost for lying closer to the earlier
picks than the dial asks for. Distance is the share of n-grams that two hypotheses do not have in common.
Finished hypotheses wait in the beam and keep competing, and the search ends when all have finished.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from hf_knn_diverse.decoding.beams import GAP, Beams, Hypothesis, Options, counted_length, top_columns
from hf_knn_diverse.decoding.overlaps import Contenders, Overlaps
from hf_knn_diverse.decoding.step import FEWEST_OPTIONS, Step

ByText = dict[str, list[Hypothesis]]  # different tokens may spell one text

_CONTENDERS_PER_BEAM = 4
_UNSPREAD_PICKS = 2  # greedy search's path, and the best other contender
_LEAST_DISTANCE = 0.4  # about that of plain beam search, where the dial starts
_SPRING = 20.0
_TWIN_COST = 0.2


class SpreadSearch:
    def __init__(
        self,
        source_lengths: Sequence[int],
        beams: int,
        diversity: float,
        end_ids: Sequence[int],
        decode: Callable[[list[int]], str],
    ) -> None:
        sentences = len(source_lengths)
        self._source_lengths = np.array(source_lengths, np.float32)[:, None]
        self._diversity = diversity
        self._end_ids = np.array(end_ids)
        self._decode = decode
        self._sentences = np.arange(sentences)[:, None]
        self._overlaps = Overlaps(sentences, beams)
        self._waiting = np.zeros((sentences, beams), bool)
        self._texts = np.full((sentences, beams), "", object)  # of the waiting beams
        self._finished: list[ByText] = [defaultdict(list) for _ in range(sentences)]
        self._cut_off: list[ByText] = [defaultdict(list) for _ in range(sentences)]

    def start(self) -> Beams:
        beams = Beams.start(*self._waiting.shape)
        beams.scores[:, 1:] = -np.inf
        return beams.without(np.isinf(beams.scores))

    def advance(self, step: Step) -> Beams:
        beams, sentences = step.beams, self._sentences
        size = max(beams.alive.shape[1], FEWEST_OPTIONS) + len(self._end_ids)
        options = step.shortlist(size, perturb_first=False)
        wait = (self._waiting, 0)  # the only option of a finished beam
        options.tokens[wait], options.scores[wait], options.log_probs[wait] = GAP, 0, 0

        parents, columns = self._contenders(beams, options)
        tokens = options.tokens[sentences, parents, columns]
        totals = beams.scores[sentences, parents] + options.scores[sentences, parents, columns]
        ending = (tokens[..., None] == self._end_ids).any(2) & np.isfinite(totals)
        texts = self._texts[sentences, parents]
        histories = np.column_stack([beams.tokens[ending.nonzero()[0], parents[ending]], tokens[ending]])
        texts[ending] = [self._decode(ids) for ids in histories.tolist()]
        totals[self._useless(texts, ending)] = -np.inf
        contenders = Contenders(self._overlaps, beams.tokens, parents, tokens)
        lengths = (beams.lengths[sentences, parents] + (tokens != GAP)).astype(np.float32)
        means = totals / counted_length(contenders.fresh_tokens, lengths, self._source_lengths)
        picks, void = self._pick(contenders, means)
        contenders.commit()

        picked = (sentences, picks)
        beams = beams.extended(options, parents[picked], columns[picked])
        beams = replace(beams, scores=np.where(void, -np.inf, beams.scores))
        ended = ending[picked] & ~void
        self._waiting, self._texts = ended | (tokens[picked] == GAP) & ~void, texts[picked]
        for sentence, beam in np.argwhere(ended):
            hypothesis = beams.hypothesis(sentence, beam, truncated=False)
            self._finished[sentence][self._texts[sentence, beam]].append(hypothesis)
        return beams.without(void | self._waiting)

    def cut_off(self, beams: Beams, stopped: np.ndarray) -> None:
        for sentence, beam in np.argwhere(stopped):
            hypothesis = beams.hypothesis(sentence, beam, truncated=True)
            self._cut_off[sentence][self._decode(hypothesis.tokens)].append(hypothesis)

    def hypotheses(self) -> list[list[Hypothesis]]:
        """Distinct texts: the best, then the last beam's, then those that it dropped or cut off."""
        lists = []
        for sentence, (source_length,) in enumerate(self._source_lengths):
            finished = _ranked(self._finished[sentence], source_length)
            kept = {*self._texts[sentence, self._waiting[sentence]], *list(finished)[:1]}
            cut_off = _ranked(self._cut_off[sentence], source_length)
            texts = dict.fromkeys([*sorted(finished, key=kept.__contains__, reverse=True), *cut_off])
            lists.append([finished.get(text) or cut_off[text] for text in texts])
        return lists

    def _contenders(self, beams: Beams, options: Options) -> tuple[np.ndarray, np.ndarray]:
        """Parents and columns: each beam's best option, the first beam's first, and the best of the rest."""
        count = beams.alive.shape[1]
        best = options.scores.argmax(2)
        parents = np.broadcast_to(np.arange(count), best.shape)
        if count == 1:
            return parents, best
        means = (beams.scores[..., None] + options.scores) / (self._overlaps.fresh_tokens[..., None] + 1)
        means[self._sentences, parents, best] = np.nan  # sorts after everything
        rest = top_columns(
            means.reshape(len(best), -1), min(_CONTENDERS_PER_BEAM - 1, means.shape[2] - 1) * count
        )
        more_parents, more_columns = np.divmod(rest, means.shape[2])
        return np.hstack([parents, more_parents]), np.hstack([best, more_columns])

    def _useless(self, texts: np.ndarray, ending: np.ndarray) -> np.ndarray:
        """The contenders that would end as an empty text, or as one already found. Greedy search's may."""
        useless, seen = np.zeros_like(ending), set()
        for sentence, contender in np.argwhere(ending).tolist():
            text = texts[sentence, contender]
            is_known = text in self._finished[sentence] or (sentence, text) in seen
            useless[sentence, contender] = contender > 0 and (is_known or not text)
            seen.add((sentence, text))
        return useless

    def _pick(self, contenders: Contenders, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A contender for each beam, and which of them are void because none was left."""
        sentences = self._sentences[:, 0]
        picks, void = np.zeros(self._waiting.shape, np.int64), np.zeros(self._waiting.shape, bool)
        total_distance, least_distance = np.zeros_like(means), np.ones_like(means)
        for slot in range(picks.shape[1]):
            if slot:
                cost = self._crowding(total_distance / slot, least_distance) if slot >= _UNSPREAD_PICKS else 0
                picks[:, slot] = (means - cost).argmax(1)
            void[:, slot] = np.isneginf(means[sentences, picks[:, slot]])
            means[sentences, picks[:, slot]] = -np.inf
            distance = contenders.pick(picks[:, slot])
            total_distance += distance
            np.minimum(least_distance, distance, out=least_distance)
        return picks, void

    def _crowding(self, mean_distance: np.ndarray, least_distance: np.ndarray) -> np.ndarray:
        """In nats per token. A spring holds the wanted distance in any domain, and near twins pay extra."""
        wanted = _LEAST_DISTANCE + (1 - _LEAST_DISTANCE) * self._diversity
        shortfall = (wanted - mean_distance).clip(min=0)
        strength = min(2 * self._diversity, 1)
        return strength * (_SPRING * shortfall**2 - _TWIN_COST * np.log(least_distance + 0.02))


def _ranked(by_text: ByText, source_length: int) -> dict[str, Hypothesis]:
    """Each text's best hypothesis, best first."""
    pairs = [(text, hypothesis) for text, hypotheses in by_text.items() for hypothesis in hypotheses]
    best: dict[str, Hypothesis] = {}
    for text, hypothesis in sorted(pairs, key=lambda pair: -pair[1].mean_log_prob(source_length)):
        best.setdefault(text, hypothesis)
    return best
