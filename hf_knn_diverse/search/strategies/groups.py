"""Diverse beam search (Vijayakumar et al. 2018), with the rules of transformers 4.56."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hf_knn_diverse.search.beams import Beams, Hypothesis, Options, best_options
from hf_knn_diverse.search.loop import Strategy
from hf_knn_diverse.search.step import Step

# Fills in one group's penalised options, given the tokens that the earlier groups chose.
GroupScorer = Callable[[slice, np.ndarray], Options]
_UNSTARTED = -1e9  # a group's beams all begin alike, so only its first may branch


@dataclass(frozen=True)
class GroupRules:
    beams: int
    groups: int
    diversity_penalty: float
    end_ids: Sequence[int]
    pad_id: int
    most_new_tokens: int
    length_penalty: float = 1.0
    early_stopping: bool | str = False
    most_ends: float = math.inf  # among a beam's top tokens

    @property
    def group_size(self) -> int:
        return self.beams // self.groups

    @property
    def shortlist_size(self) -> int:
        """The penalty lowers fewer than `beams` tokens, so a beam's winners are among this many."""
        return self.beams + int(min(len(self.end_ids), self.most_ends))


def shortlist_scorer(step: Step, rules: GroupRules) -> GroupScorer:
    options = step.shortlist(rules.shortlist_size)

    def penalised(group: slice, earlier: np.ndarray) -> Options:
        times_chosen = (options.tokens[:, group, :, None] == earlier[:, None, None, :]).sum(3, np.float32)
        options.scores[:, group] -= rules.diversity_penalty * times_chosen
        return options

    return penalised


class GroupBeamSearch(Strategy):
    """Groups step in turn. A token loses the penalty for each beam of an earlier group that chose it."""

    def __init__(
        self,
        sentences: int,
        rules: GroupRules,
        scorer: Callable[[Step, GroupRules], GroupScorer] = shortlist_scorer,
    ) -> None:
        self._rules = rules
        self._scorer = scorer
        self.shortlist_size = rules.shortlist_size
        self._finished: list[list[list[Hypothesis]]] = [
            [[] for _ in range(rules.groups)] for _ in range(sentences)
        ]

    def start(self) -> Beams:
        beams = Beams.start(len(self._finished), self._rules.beams)
        beams.scores[:, np.arange(self._rules.beams) % self._rules.group_size > 0] = _UNSTARTED
        return beams

    def advance(self, step: Step) -> Beams:
        rules, beams, size = self._rules, step.beams, self._rules.group_size
        score_group = self._scorer(step, rules)
        sentences = np.arange(len(beams.alive))[:, None]
        parents, columns = np.zeros((2, *beams.alive.shape), np.int64)
        chosen = np.full(beams.alive.shape, rules.pad_id)  # a finished group counts as choosing padding
        dead = np.ones_like(beams.alive)
        for number in np.flatnonzero(beams.alive.reshape(len(sentences), -1, size).any((0, 2))).tolist():
            group = slice(number * size, (number + 1) * size)
            options = score_group(group, chosen[:, : group.start])
            ranked = best_options(beams, options, size * (1 + len(rules.end_ids)), group)
            tokens = options.tokens[sentences, *ranked]
            totals = beams.scores[sentences, ranked[0]] + options.scores[sentences, *ranked]
            ends = np.isin(tokens, rules.end_ids)
            going = (sentences, np.argsort(ends, axis=1, kind="stable")[:, :size])
            parents[:, group], columns[:, group] = ranked[0][going], ranked[1][going]
            dead[:, group] = ends[going] | np.isneginf(totals[going])
            chosen[:, group] = np.where(dead[:, group], rules.pad_id, tokens[going])

            # EOS counts only if it ranks among the group's own number of beams.
            ending = ends[:, :size] & np.isfinite(totals[:, :size])
            if ending.any():
                ended = beams.extended(options, ranked[0][:, :size], ranked[1][:, :size])
                for sentence, rank in np.argwhere(ending):
                    self._record(
                        sentence, number, ended.hypothesis(sentence, rank, False, rules.length_penalty)
                    )
            for sentence in np.flatnonzero(~dead[:, group].all(1)):
                if self._is_done(self._finished[sentence][number], totals[sentence, 0], beams.length + 1):
                    dead[sentence, group] = True
        return beams.extended(options, parents, columns).without(dead)

    def cut_off(self, beams: Beams, stopped: np.ndarray) -> None:
        for sentence, beam in np.argwhere(stopped):
            hypothesis = beams.hypothesis(sentence, beam, True, self._rules.length_penalty)
            self._record(sentence, beam // self._rules.group_size, hypothesis)

    def hypotheses(self) -> list[list[Hypothesis]]:
        """Best first. Of equal scores, the later group's is first."""
        pooled = ([hypothesis for group in groups for hypothesis in group] for groups in self._finished)
        return [sorted(pool, key=lambda hypothesis: hypothesis.score)[::-1] for pool in pooled]

    def _record(self, sentence: int, group: int, hypothesis: Hypothesis) -> None:
        kept = self._finished[sentence][group]
        kept.append(hypothesis)
        if len(kept) > self._rules.group_size:
            kept.remove(min(reversed(kept), key=lambda hypothesis: hypothesis.score))

    def _is_done(self, finished: list[Hypothesis], best_total: float, length: int) -> bool:
        rules = self._rules
        if len(finished) < rules.group_size:
            return False
        if rules.early_stopping is True:
            return True
        if rules.early_stopping == "never" and rules.length_penalty > 0:
            length = rules.most_new_tokens
        attainable = float(best_total) / length**rules.length_penalty
        return min(hypothesis.score for hypothesis in finished) >= attainable
