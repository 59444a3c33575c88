"""Searching sentences in batches, with a user's settings."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from transformers import PreTrainedModel

from hf_knn_diverse.datastore import Datastore
from hf_knn_diverse.decoding.beams import Beams, Hypothesis
from hf_knn_diverse.decoding.constraints import OPENERS, PlaceholderConstraint
from hf_knn_diverse.decoding.drafts import greedy_with_drafts
from hf_knn_diverse.decoding.groups import GroupBeamSearch, GroupRules
from hf_knn_diverse.decoding.sampling import NucleusSampling
from hf_knn_diverse.decoding.search import Strategy, search
from hf_knn_diverse.decoding.sentence import Sentence, prepare
from hf_knn_diverse.decoding.spread import SpreadSearch
from hf_knn_diverse.decoding.step import Step
from hf_knn_diverse.decoding.stepper import Stepper
from hf_knn_diverse.decoding.steppers import Steppers
from hf_knn_diverse.decoding.workers import WORKERS, side_by_side
from hf_knn_diverse.models.architectures import position_limit
from hf_knn_diverse.models.codec import Codec
from hf_knn_diverse.models.pieces import Pieces
from hf_knn_diverse.retrieval.draws import sentence_generators
from hf_knn_diverse.retrieval.perturbations import BUILT_IN
from hf_knn_diverse.retrieval.retriever import Retriever
from hf_knn_diverse.settings import Search, Settings

_FEWEST_ROWS_TO_SHARE = 64


class Found(NamedTuple):
    hypotheses: list[Hypothesis]
    nearest_keys: list[int]  # to the first beam, at each step


class BatchSearch:
    def __init__(self, twin: PreTrainedModel, codec: Codec, store: Datastore | None) -> None:
        self.model = twin
        self.codec = codec
        self._store = store
        self._pieces = Pieces(codec, OPENERS)
        self.steppers = Steppers(twin, codec, store.key_layer if store else None)

    def prepare(self, sources: Sequence[str], settings: Settings) -> list[Sentence]:
        return prepare(self.codec, sources, position_limit(self.model), settings.max_new_tokens)

    def __call__(self, sentences: Sequence[Sentence], settings: Settings) -> list[Found]:
        """In the given order."""
        workers = self._workers(len(sentences), settings)
        batches = self.steppers.batches(sentences, settings, workers)[::-1]  # the slowest first

        def work(batch: list[int]) -> list[Found]:
            chosen = [sentences[i] for i in batch]
            with (
                torch.inference_mode(),
                torch.autocast("cpu", enabled=False),  # the twin has its own precision
                self.steppers.lend([sentence.ids for sentence in chosen], settings.beam_count) as stepper,
            ):
                return self._search(stepper, chosen, settings)

        lists = side_by_side(work, batches) if min(workers, len(batches)) > 1 else map(work, batches)
        found = dict(zip(chain(*batches), chain(*lists), strict=True))
        return [found[i] for i in range(len(sentences))]

    def _workers(self, sentences: int, settings: Settings) -> int:
        has_cores = self.model.device.type == "cpu" and torch.get_num_threads() >= WORKERS
        is_large = sentences >= WORKERS and sentences * settings.beam_count >= _FEWEST_ROWS_TO_SHARE
        # A user's own perturbation may keep state, and so depend on the order of calls.
        is_stateless = settings.perturbation is None or type(settings.perturbation) in BUILT_IN
        return WORKERS if has_cores and is_large and is_stateless else 1

    def _search(self, stepper: Stepper, sentences: Sequence[Sentence], settings: Settings) -> list[Found]:
        limits = np.array([[sentence.most_new_tokens] for sentence in sentences])
        sources = [sentence.ids for sentence in sentences]
        generators = sentence_generators(settings.seed, sources)
        is_greedy = settings.search == Search.SPREAD and settings.beam_count == 1
        if is_greedy:  # the first beam of a spread search is never perturbed
            settings = replace(settings, perturbation=None)
        drafts = is_greedy and len(sentences) == 1 and settings.weight != 0
        retriever = Retriever(self._store, settings, chain=drafts) if self._store else None
        constraint = None
        if settings.keep_placeholders:
            debts = [sentence.debt for sentence in sentences]
            constraint = PlaceholderConstraint(debts, limits, self._pieces, self.codec.end_ids)
        strategy = self._strategy(sentences, settings)

        nearest: list[list[int]] = [[] for _ in sentences]

        def score(beams: Beams) -> Step:
            step = Step(beams, stepper.log_probs(strategy.shortlist_size), generators, constraint)
            if retriever:
                step.retrieve(retriever, stepper, sources)
            for number, key in step.nearest_keys():
                nearest[number].append(key)
            return step

        if drafts and self._store and (size := strategy.shortlist_size):
            end_ids, limit = self.codec.end_ids, limits.item()
            found = [[greedy_with_drafts(stepper, score, self._store, constraint, end_ids, limit, size)]]
        else:
            found = search(stepper, strategy, score, lambda beams: beams.length >= limits[beams.sentences])
        return list(map(Found, found, nearest))

    def _strategy(self, sentences: Sequence[Sentence], settings: Settings) -> Strategy:
        codec, beams = self.codec, settings.beam_count
        if settings.search == Search.SPREAD:
            lengths = [sentence.source_length for sentence in sentences]
            decode = codec.decode_translation
            return SpreadSearch(lengths, settings.n, beams, settings.diversity, codec.end_ids, decode)
        if settings.search == Search.SAMPLE:
            return NucleusSampling(len(sentences), beams, settings.top_p, codec.end_ids)
        most_new_tokens = max(sentence.most_new_tokens for sentence in sentences)
        no_token = -1  # finished groups must not penalise padding, which may be EOS
        rules = GroupRules(
            beams, settings.group_count, settings.diversity_penalty, codec.end_ids, no_token, most_new_tokens
        )
        return GroupBeamSearch(len(sentences), rules)
