"""Searching sentences in batches, with a user's settings."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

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
from hf_knn_diverse.decoding.sentence import Sentence
from hf_knn_diverse.decoding.spread import SpreadSearch
from hf_knn_diverse.decoding.step import Step
from hf_knn_diverse.decoding.stepper import Prompts, Stepper
from hf_knn_diverse.decoding.workers import WORKERS, side_by_side
from hf_knn_diverse.models.batching import batches_by_length
from hf_knn_diverse.models.codec import Codec
from hf_knn_diverse.models.pieces import Pieces
from hf_knn_diverse.models.twin import copy_of
from hf_knn_diverse.retrieval.draws import sentence_generators
from hf_knn_diverse.retrieval.perturbations import BUILT_IN
from hf_knn_diverse.retrieval.retriever import Retriever
from hf_knn_diverse.settings import Search, Settings

_MOST_ROWS = {"cpu": 448, "cuda": 8_192}
_FEWEST_ROWS_TO_SHARE = 64
_MOST_LOGITS = 2**28
_CACHE_BYTES_ON_CPU = 2**30
_CACHE_SHARE_ON_GPU = 0.2


class BatchSearch:
    def __init__(self, twin: PreTrainedModel, codec: Codec, store: Datastore | None) -> None:
        self.model = twin
        self._codec = codec
        self._store = store
        self._pieces = Pieces(codec, OPENERS)
        self._banned = torch.tensor(codec.banned_ids, dtype=torch.long, device=twin.device)
        self._idle_twins: list[PreTrainedModel] = []  # a search hooks the one that it uses

    def __call__(self, sentences: Sequence[Sentence], settings: Settings) -> list[list[Hypothesis]]:
        """Each sentence's hypotheses, in the given order."""
        workers = self._workers(len(sentences), settings)
        sizes = {i: (len(sentence.ids), 2 * sentence.source_length) for i, sentence in enumerate(sentences)}
        most_tokens, most_sentences = math.inf, self.most_sentences(settings)
        if not settings.batch_size:
            most_tokens = self._most_cached_tokens() / settings.beam_count
            rounds = math.ceil(len(sentences) / (most_sentences * workers)) or 1
            most_sentences = math.ceil(len(sentences) / (rounds * workers))
        batches = list(batches_by_length(sizes, most_tokens, most_sentences))[::-1]  # the slowest first

        def work(batch: list[int]) -> list[list[Hypothesis]]:
            with self._twin() as twin:
                return self._search(twin, [sentences[i] for i in batch], settings)

        lists = side_by_side(work, batches) if min(workers, len(batches)) > 1 else map(work, batches)
        found = dict(zip(chain(*batches), chain(*lists), strict=True))
        return [found[i] for i in sizes]

    def most_sentences(self, settings: Settings) -> int:
        rows = _MOST_ROWS.get(self.model.device.type, _MOST_ROWS["cpu"])
        rows = min(rows, _MOST_LOGITS // len(self._codec.tokenizer))
        return settings.batch_size or max(rows // settings.beam_count, 1)

    def _most_cached_tokens(self) -> float:
        config, device = self.model.config.get_text_config(), self.model.device
        budget: float = _CACHE_BYTES_ON_CPU
        if device.type == "cuda":
            budget = _CACHE_SHARE_ON_GPU * torch.cuda.get_device_properties(device).total_memory
        return budget / (2 * config.num_hidden_layers * config.hidden_size * self.model.dtype.itemsize)

    def _workers(self, sentences: int, settings: Settings) -> int:
        has_cores = self.model.device.type == "cpu" and torch.get_num_threads() >= WORKERS
        is_large = sentences >= WORKERS and sentences * settings.beam_count >= _FEWEST_ROWS_TO_SHARE
        # A user's own perturbation may keep state, and so depend on the order of calls.
        is_stateless = settings.perturbation is None or type(settings.perturbation) in BUILT_IN
        return WORKERS if has_cores and is_large and is_stateless else 1

    @contextlib.contextmanager
    def _twin(self) -> Iterator[PreTrainedModel]:
        try:
            twin = self._idle_twins.pop()
        except IndexError:
            twin = copy_of(self.model)
        yield twin
        self._idle_twins.append(twin)

    @torch.inference_mode()
    @torch.autocast("cpu", enabled=False)  # the twin has its own precision
    def _search(
        self, twin: PreTrainedModel, sentences: Sequence[Sentence], settings: Settings
    ) -> list[list[Hypothesis]]:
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
            constraint = PlaceholderConstraint(debts, limits, self._pieces, self._codec.end_ids)

        def score(beams: Beams, stepper: Stepper) -> Step:
            logits = stepper.logits.index_fill_(1, self._banned, -torch.inf)
            step = Step(beams, torch.log_softmax(logits, 1, out=logits), generators, constraint)
            if retriever:
                step.retrieve(retriever, stepper, sources)
            return step

        key_layer = retriever.store.key_layer if retriever else None
        stepper = Stepper(twin, self._prompts(twin, sentences), settings.beam_count, key_layer)
        if drafts and self._store:
            return [
                [
                    greedy_with_drafts(
                        stepper, score, self._store, constraint, self._codec.end_ids, limits.item()
                    )
                ]
            ]
        strategy = self._strategy(sentences, settings)
        return search(stepper, strategy, score, lambda beams: beams.length >= limits)

    def _prompts(self, twin: PreTrainedModel, sentences: Sequence[Sentence]) -> Prompts:
        codec, device = self._codec, self.model.device
        padded = codec.pad([sentence.ids for sentence in sentences], left=not codec.is_encoder_decoder)
        ids, mask = (tensor.to(device) for tensor in padded)
        if not codec.is_encoder_decoder:
            return Prompts(ids, mask)
        states = twin.get_encoder()(input_ids=ids, attention_mask=mask)[0]
        return Prompts(torch.tensor([codec.start_ids] * len(ids), device=device), None, states, mask)

    def _strategy(self, sentences: Sequence[Sentence], settings: Settings) -> Strategy:
        codec, beams = self._codec, settings.beam_count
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
