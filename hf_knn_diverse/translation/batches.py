"""Searching sentences in batches, with a user's settings."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
import torch
from transformers import PreTrainedModel

from hf_knn_diverse.engines.base import Prompts
from hf_knn_diverse.engines.choice import Engines
from hf_knn_diverse.kernels.workers import WORKERS, side_by_side
from hf_knn_diverse.models.architectures import position_limit
from hf_knn_diverse.models.batching import batches_by_length
from hf_knn_diverse.retrieval.perturbations import BUILT_IN
from hf_knn_diverse.retrieval.retriever import KNNRetriever
from hf_knn_diverse.search.constraints import Constraints
from hf_knn_diverse.search.loop import Found, search
from hf_knn_diverse.search.strategies import strategy_for
from hf_knn_diverse.settings import Search, Settings
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.tokenization.sentence import Sentence, prepare
from hf_knn_diverse.translation.stores import Store

_FEWEST_ROWS_FOR_WORKERS = 64


class BatchSearch:
    """`model` is an inference copy."""

    def __init__(self, model: PreTrainedModel, codec: Codec, store: Store | None) -> None:
        self.model, self.codec, self._store = model, codec, store
        self.engines = Engines(model, store.key_layer if store else None, codec.banned_ids)
        self._constraints = Constraints(codec)
        self._turns = threading.Semaphore(WORKERS)  # more callers at once would each keep a batch's memory

    def prepare(
        self, sources: Sequence[str], settings: Settings, most_similarity: float = 1.0
    ) -> list[Sentence]:
        """A language model is shown no example that is more similar to its source than that."""
        examples = self._store.examples(sources, settings.examples, most_similarity) if self._store else None
        positions = position_limit(self.model)
        return prepare(self.codec, sources, positions, settings.max_new_tokens, examples, settings.glossary)

    def limits(self, settings: Settings) -> tuple[int, float, bool]:
        """The limits of `batches_by_length`."""
        if settings.batch_size:
            return settings.batch_size, np.inf, True
        return self.engines.batch_limits(settings.beam_count, settings.search == Search.SPREAD)

    def __call__(self, sentences: Sequence[Sentence], settings: Settings) -> list[Found]:
        """What was found for each sentence, in the given order."""
        if settings.search == Search.SPREAD and settings.beam_count == 1:
            settings = replace(settings, perturbation=None)  # spread search never perturbs its first beam
        workers = self._workers(len(sentences), settings)
        sizes = {i: (len(each.ids), 2 * each.source_length) for i, each in enumerate(sentences)}
        batches = batches_by_length(sizes, *self.limits(settings), workers)

        def work(batch: list[int]) -> list[Found]:
            return self._search([sentences[i] for i in batch], settings)

        lists = side_by_side(work, batches) if min(workers, len(batches)) > 1 else map(work, batches)
        found = dict(zip(chain(*batches), chain(*lists), strict=True))
        return [found[i] for i in range(len(sentences))]

    def _workers(self, sentences: int, settings: Settings) -> int:
        has_cores = torch.get_num_threads() >= WORKERS
        is_large = sentences >= WORKERS and sentences * settings.beam_count >= _FEWEST_ROWS_FOR_WORKERS
        # A user's own perturbation may keep state, and so depend on the order of calls.
        is_stateless = settings.perturbation is None or type(settings.perturbation) in BUILT_IN
        return WORKERS if has_cores and is_large and is_stateless else 1

    @torch.inference_mode()
    def _search(self, sentences: Sequence[Sentence], settings: Settings) -> list[Found]:
        limits = np.array([[sentence.most_new_tokens] for sentence in sentences])
        sources = [sentence.ids for sentence in sentences]
        retriever = KNNRetriever(self._store, settings) if self._store and settings.weight != 0 else None
        with (
            self._turns,
            torch.autocast("cpu", enabled=False),  # the inference copy has its own precision
            self.engines.start(self._prompts(sources), settings.beam_count, settings.share_states) as engine,
        ):
            return search(
                engine,
                strategy_for(settings, sentences, self.codec, bool(retriever) and engine.can_run_chains),
                [sentence.bare_ids for sentence in sentences],
                lambda beams: beams.length >= limits[beams.sentences],
                settings.seed,
                retriever,
                self._constraints(settings, sentences),
            )

    def _prompts(self, sources: list[list[int]]) -> Prompts:
        codec, device = self.codec, self.model.device
        ids, mask = (tensor.to(device) for tensor in codec.pad(sources, left=not codec.is_encoder_decoder))
        if not codec.is_encoder_decoder:
            return Prompts(ids, mask)
        return Prompts(ids.new_tensor([codec.start_ids] * len(ids)), None, ids, mask)
