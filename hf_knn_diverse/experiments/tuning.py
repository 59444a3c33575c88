"""Choosing retrieval settings and a level of diversity on a dev set."""

import itertools
import logging
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hf_knn_diverse.datastore.store import Datastore
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.experiments.levels import DIVERSITY, at_level
from hf_knn_diverse.metrics import bleu, dp, oracle_bleu
from hf_knn_diverse.retrieval.gate.rule import Gate
from hf_knn_diverse.retrieval.interpolation import Interpolation
from hf_knn_diverse.settings import Settings
from hf_knn_diverse.text import Pair
from hf_knn_diverse.translator import DiverseTranslator

logger = logging.getLogger(__name__)

Options = dict[str, Any]

_KS = (8, 16, 32, 64, 128)
_WEIGHTS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_TEMPERATURES = (0.001, 0.003, 0.01, 0.03, 0.1)  # in units of the store's scale
_LEAST_GAIN = 0.5  # BLEU. A fixed weight gives up safety outside the domain, so it must clearly win.
_LEVELS = (0.25, 0.5, 0.75, 1.0)
_BISECTIONS = 6
_DP_TOLERANCE = 1.0


class Tuner:
    """Each method returns translator options. Whatever the store saved earlier is ignored."""

    def __init__(self, translator: DiverseTranslator, pairs: Sequence[Pair]) -> None:
        self._translator = translator
        self._store = translator.require_store()
        self._pairs = unseen_pairs(self._store, pairs)
        self._sources, self._references = (list(side) for side in zip(*self._pairs, strict=True))
        self._lang = translator.task.target_lang
        temperatures = [float(f"{share * self._store.calibration.scale:.2g}") for share in _TEMPERATURES]
        self._grid: dict[str, Sequence[float]] = {"k": _KS, "weight": _WEIGHTS, "temperature": temperatures}
        self._bleu: dict[str, float] = {}

    def retrieval(self) -> Options:
        """The calibration with its best k, unless a fixed weight and temperature translate clearly better."""
        rivals = [
            {"k": Settings.k // 2},
            {"k": Settings.k * 2},
            self.best_fixed_rule() | {"keep_meaning": True},  # as the translator runs a saved rule
        ]
        best = max(rivals, key=self.greedy_bleu)
        if self.greedy_bleu(best) < self.greedy_bleu({}) + _LEAST_GAIN:
            return {}
        return best | {"exact_matches": True} if "weight" in best else best

    def best_fixed_rule(self) -> Options:
        """From the likeliest rule, lower each setting while BLEU rises: search favours sharper votes."""
        rule = self.likeliest_fixed_rule()
        for name, values in reversed(self._grid.items()):
            for value in sorted((value for value in values if value < rule[name]), reverse=True):
                if self.greedy_bleu(rule | {name: value}) <= self.greedy_bleu(rule):
                    break
                rule = rule | {name: value}
        return rule

    def likeliest_fixed_rule(self) -> Options:
        """The references are teacher-forced and searched once, and the whole grid reuses those neighbours."""
        distances, tokens, values, at_values = self._teacher_forced()
        one = torch.ones_like(at_values)

        def log_likelihood(rule: Options) -> float:
            k = rule["k"]
            votes = Gate(one, one * rule["temperature"], one * 0).votes(distances[:, :k], one)
            mixture = Interpolation(tokens[:, :k], votes, one * rule["weight"], votes > 0)
            return float(mixture.log_probs(values, at_values).sum())

        rules = (dict(zip(self._grid, each, strict=True)) for each in itertools.product(*self._grid.values()))
        return max(rules, key=log_likelihood)

    def greedy_bleu(self, options: Options) -> float:
        if (name := str(options or "the defaults")) not in self._bleu:
            self._bleu[name] = bleu(self._lists(options | {"beams": 1}), self._references, self._lang)
            logger.info("BLEU %.1f with %s", self._bleu[name], name)
        return self._bleu[name]

    def level_for_dp(self, target: float, kind: str, options: Options) -> Options:
        """The level of `diversity` or of a perturbation whose lists come closest to a DP, by bisection."""
        low, high = 0.0, 1.0
        misses = []
        for _ in range(_BISECTIONS):
            level = at_level(kind, (low + high) / 2, self._store)
            found = dp(self._lists(options | level), self._lang)
            logger.info("DP %.1f with %s", found, level)
            misses.append((abs(found - target), found, level))
            if abs(found - target) <= _DP_TOLERANCE:
                return level
            low, high = ((low + high) / 2, high) if found < target else (low, (low + high) / 2)
        _, found, level = min(misses, key=lambda miss: miss[0])
        logger.warning("No level gives DP %g. The closest is %.1f.", target, found)
        return level

    def largest_free_level(self, kind: str, options: Options) -> Options:
        """The largest size of a perturbation that costs the best candidate next to nothing."""
        floor = oracle_bleu(self._lists(options), self._references, self._lang) - _LEAST_GAIN
        chosen: Options = {}
        for level in (at_level(kind, each, self._store) for each in _LEVELS):
            score = oracle_bleu(self._lists(options | level), self._references, self._lang)
            logger.info("Oracle BLEU %.1f with %s", score, level)
            if score < floor:
                break
            chosen = level
        return chosen

    def _lists(self, options: Options) -> list[list[str]]:
        return [each.texts for each in self._translator(self._sources, tuned=False, **options)]

    def _teacher_forced(self) -> list[Tensor]:
        translator, store = self._translator, self._store
        batches = []
        for batch in translator.extractor.teacher_force(self._pairs, store.examples(self._sources)):
            found, values = store.search(batch.keys, max(_KS)), batch.values[:, None]
            batches.append((found.distances, found.tokens, values, batch.at_values[:, None]))
        return [torch.cat(column) for column in zip(*batches, strict=True)]


def tune(
    translator: DiverseTranslator,
    pairs: Sequence[Pair],
    n: int = 20,
    perturbation: str | None = None,
    target_dp: float | None = None,
) -> Options:
    """The best options for these dev pairs, ready for `Datastore.save_settings`."""
    if target_dp is not None and not 0 < target_dp < 100:
        raise UserError(f"The target DP must be between 0 and 100, not {target_dp}.")
    if n < 2 and (perturbation or target_dp):
        raise UserError("Diversity needs at least two candidates. Raise n.")
    kind = perturbation or DIVERSITY
    at_level(kind, 0, translator.require_store())  # refuses an unknown kind before any work
    tuner = Tuner(translator, pairs)
    options = tuner.retrieval()
    if target_dp:
        return options | tuner.level_for_dp(target_dp, kind, options | {"n": n})
    return options | tuner.largest_free_level(kind, options | {"n": n}) if perturbation else options


def unseen_pairs(store: Datastore, pairs: Sequence[Pair]) -> list[Pair]:
    unseen = [pair for pair in pairs if not store.targets_of(pair[0])]
    if not unseen:
        raise UserError("Every dev sentence is in the store. Give pairs that are not.")
    if len(unseen) < len(pairs):
        logger.warning("Left out %d dev sentences that are in the store.", len(pairs) - len(unseen))
    return unseen
