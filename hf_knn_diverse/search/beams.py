"""The state of a search. It lives on the host: choosing among a few tokens needs no GPU."""

from dataclasses import dataclass, replace

import numpy as np
from numba.extending import register_jitable

GAP = -1  # in a history, a step at which the beam did not grow
REPEAT_ORDER = 4  # a token that completes an n-gram of this order for the second time is a repeat


@dataclass(frozen=True)
class Options:
    """Tokens that could follow each beam. Each is (sentences, beams, options); a void option scores -inf."""

    tokens: np.ndarray
    scores: np.ndarray  # what the search compares: with noise and penalties
    log_probs: np.ndarray  # without them
    states: np.ndarray  # the constraint's state after the token


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]  # the generated ones, with the final EOS
    score: float  # as the search ranked it
    total_log_prob: float  # without noise or penalties
    origins: list[int]  # the beam that each token extended
    truncated: bool

    def mean_log_prob(self, source_length: int, length_penalty: float = 1.0) -> float:
        padded = [GAP] * (REPEAT_ORDER - 1) + self.tokens
        unrepeated = len(set(zip(*(padded[start:] for start in range(REPEAT_ORDER)), strict=False)))
        return (
            self.total_log_prob
            / counted_length(unrepeated, len(self.tokens), source_length) ** length_penalty
        )


@register_jitable
def counted_length(unrepeated: int, length: int, source_length: int) -> int:
    """The length that a score is divided by. Repeats count only up to the source's, or a loop would win."""
    return max(unrepeated, min(length, source_length))


@dataclass(frozen=True)
class Beams:
    """The hypotheses under way. A field is (sentences, beams), and a history has a third axis of steps."""

    sentences: np.ndarray  # (sentences,): their numbers in the batch
    alive: np.ndarray  # whether the model must run on it
    rows: np.ndarray  # its row in the model's last step
    scores: np.ndarray
    log_probs: np.ndarray
    states: np.ndarray  # of the constraint
    retrieval_states: np.ndarray  # (sentences, beams, any width)
    tokens: np.ndarray
    origins: np.ndarray

    @classmethod
    def start(cls, sentences: int, beams: int) -> Beams:
        shape = (sentences, beams)
        rows = np.repeat(np.arange(sentences)[:, None], beams, 1)
        scores, log_probs = np.zeros((2, *shape), np.float32)
        history = np.zeros((*shape, 0), np.int32)
        alive = np.ones(shape, bool)
        return cls(np.arange(sentences), alive, rows, scores, log_probs, rows, history, history, history)

    @property
    def length(self) -> int:
        return self.tokens.shape[2]

    @property
    def lengths(self) -> np.ndarray:
        """Each beam's own, without the gaps."""
        return (self.tokens != GAP).sum(2)

    def extended(self, options: Options, parents: np.ndarray, columns: np.ndarray) -> Beams:
        """Beam `parents[s, i]` of sentence s, followed by its option `columns[s, i]`."""
        parent = (np.arange(len(parents))[:, None], parents)
        option = (*parent, columns)
        scores = self.scores[parent] + options.scores[option]
        return Beams(
            sentences=self.sentences,
            alive=np.isfinite(scores),
            rows=self.rows[parent],
            scores=scores,
            log_probs=self.log_probs[parent] + options.log_probs[option],
            states=options.states[option],
            retrieval_states=self.retrieval_states[parent],
            tokens=_appended(self.tokens[parent], options.tokens[option]),
            origins=_appended(self.origins[parent], parents),
        )

    def selected(self, picks: np.ndarray) -> Beams:
        """Beam `picks[s, i]` of sentence s."""
        at = (np.arange(len(picks))[:, None], picks)
        return replace(self, **{name: array[at] for name, array in vars(self).items() if array.ndim > 1})

    def of_unfinished_sentences(self) -> Beams:
        going = self.alive.any(1)
        return self if going.all() else Beams(**{name: array[going] for name, array in vars(self).items()})

    def without(self, ended: np.ndarray) -> Beams:
        return replace(self, alive=self.alive & ~ended)

    def hypothesis(
        self, sentence: int, beam: int, truncated: bool, length_penalty: float = 1.0
    ) -> Hypothesis:
        at = (sentence, beam)
        return Hypothesis(
            tokens=self.tokens[at].tolist(),
            score=float(self.scores[at]) / self.length**length_penalty,
            total_log_prob=float(self.log_probs[at]),
            origins=self.origins[at].tolist(),
            truncated=truncated,
        )


def _appended(history: np.ndarray, latest: np.ndarray) -> np.ndarray:
    return np.concatenate([history, latest[..., None]], 2, dtype=history.dtype)


def best_options(beams: Beams, options: Options, count: int, among: slice) -> tuple[np.ndarray, np.ndarray]:
    """The parents and columns of each sentence's `count` best continuations of some beams, best first."""
    totals = beams.scores[:, among, None] + options.scores[:, among]
    parents, columns = np.divmod(top_columns(totals.reshape(len(totals), -1), count), totals.shape[2])
    return parents + among.start, columns


def top_columns(scores: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's highest scores, highest first."""
    if count >= scores.shape[1]:
        return np.argsort(-scores, axis=1, kind="stable")
    top = np.sort(np.argpartition(-scores, count - 1, axis=1)[:, :count], axis=1)
    rows = np.arange(len(scores))[:, None]
    return top[rows, np.argsort(-scores[rows, top], axis=1, kind="stable")]
