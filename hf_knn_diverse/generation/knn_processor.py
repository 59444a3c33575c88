"""kNN-MT inside `model.generate`."""

import weakref
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import torch
from torch import Tensor
from transformers import LogitsProcessor, PreTrainedModel

from hf_knn_diverse.datastore.store import Datastore
from hf_knn_diverse.draws import Draws, sentence_generators
from hf_knn_diverse.engines.base import DenseLogProbs
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.generation.query_hooks import QueryHooks
from hf_knn_diverse.generation.row_history import RowHistory
from hf_knn_diverse.models.adapters import active_adapter, unwrapped
from hf_knn_diverse.protocols import Queries
from hf_knn_diverse.retrieval.perturbations import Perturbation
from hf_knn_diverse.retrieval.retriever import KNNRetriever
from hf_knn_diverse.settings import Retrieval, check_range


class KNNLogitsProcessor(LogitsProcessor):
    """Interpolates the model's next-token distribution with that of the nearest keys in a store.

    `weight` and `temperature` together give the paper's rule. Without them, the store's calibration sets
    both at each step, and a neighbour loses its vote where the source contradicts it. Hooks on the model
    read the queries until `close()`, the end of a `with` block or garbage collection.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        store: Datastore,
        k: int = Retrieval.k,
        weight: float | None = None,
        temperature: float | None = None,
        perturbation: Perturbation | None = None,
        uniquify: bool = False,
        seed: int | None = None,
        keep_meaning: bool | None = None,
        gate: Callable[..., Any] | None = None,
    ) -> None:
        check_range("The seed", seed, 0)
        model = unwrapped(model)
        store.check_model(model)
        settings = Retrieval(k, weight, temperature, perturbation, uniquify, keep_meaning, gate)
        if settings.keeps_meaning:
            store.upgrade(model)
        self.retriever = KNNRetriever(store, settings)
        self.store, self.seed = store, seed
        self._model = model
        self._history = RowHistory()
        self._hooks = QueryHooks(model, store.key_layer)
        self._unhook = weakref.finalize(self, self._hooks.close)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        self.check_usable_with(self._model)
        if self.retriever.settings.weight == 0 or input_ids.shape[1] < self.store.calibration.start_length:
            return scores
        queries = self._hooks.take_queries(len(scores)).to(scores.device)
        # Scores are logits in greedy search and log-probabilities in beam search. Either keeps its total.
        log_probs = scores.float().log_softmax(1)
        log_total = scores.amax(1, keepdim=True) - log_probs.amax(1, keepdim=True)
        if log_total.isnan().any():  # a row with every token banned
            log_probs, log_total = (
                each.masked_fill(log_total.isnan(), -torch.inf) for each in (log_probs, log_total)
            )
        rows = torch.arange(len(scores), device=scores.device)
        states = self._history.before(input_ids, queries)
        if states is None:
            states = self._first_states(input_ids).to(scores.device)
        model = Queries(queries), DenseLogProbs(log_probs)
        retrieved = self.retriever(*model, rows, states, self._draws(input_ids), chain=False)
        self._history.after(input_ids, retrieved.states)
        return retrieved.perturbed.dense(log_probs, log_total)

    def check_usable_with(self, model: PreTrainedModel) -> None:
        if not self._unhook.alive:
            raise UserError("This KNNLogitsProcessor is closed. Make a new one.")
        if model is not self._model:
            self.store.check_model(model)

    def check_prompts(self, prompts: Iterable[Sequence[int]]) -> None:
        """At the start of a call. Another prompt than the keys had would quietly give bad translations."""
        if self.store.manifest.adapter and not active_adapter(self._model):
            self.store.check_model(self._model)
        template = set(self.store.vocabulary.template)
        if not all(template.issubset(ids) for ids in prompts if ids):
            raise UserError(
                f"The input lacks the store's template {self.store.task.template!r}. "
                "Make each input with store.prompt(source)."
            )

    def close(self) -> None:
        self._unhook()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _first_states(self, input_ids: Tensor) -> Tensor:
        sources = self._hooks.take_sources() if self._model.config.is_encoder_decoder else input_ids.tolist()
        if not sources or len(input_ids) % len(sources):  # the caller ran the encoder on embeddings
            sources = [[]]
        self.check_prompts(sources)
        return self.retriever.first_states(sources).repeat_interleave(len(input_ids) // len(sources), 0)

    def _draws(self, input_ids: Tensor) -> Draws:
        """`generate` never says when a call begins, so the draws follow from the seed and the prefixes."""
        if not self.retriever.settings.perturbation:
            return Draws([], [])
        prefixes = zlib.crc32(input_ids.cpu().numpy().tobytes())
        return Draws(sentence_generators(self.seed, [[prefixes]]), [len(input_ids)])
