"""kNN-MT inside `model.generate`."""

import weakref
import zlib
from typing import Self

import torch
from torch import Tensor
from transformers import LogitsProcessor, PreTrainedModel

from hf_knn_diverse.datastore import Datastore
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.models.architectures import watch_keys
from hf_knn_diverse.retrieval.draws import Draws, check_seed, sentence_generators
from hf_knn_diverse.retrieval.perturbations import Perturbation
from hf_knn_diverse.retrieval.retriever import Retriever
from hf_knn_diverse.retrieval.trails import Trails
from hf_knn_diverse.settings import Retrieval


class KNNLogitsProcessor(LogitsProcessor):
    """Interpolates the model's next-token distribution with that of the nearest keys in a store.

    `weight` and `temperature` together give the paper's rule. Without them, the store's calibration sets
    both at each step. A hook on the model reads the queries until `close()`, the end of a `with` block
    or garbage collection.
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
    ) -> None:
        check_seed(seed)
        store.check_model(model)
        self.retriever = Retriever(store, Retrieval(k, weight, temperature, perturbation, uniquify))
        self.seed = seed
        self._model = model
        self._trails = Trails()
        # The hook holds this list and not the processor, so that the processor can be collected.
        latest: list[Tensor] = []
        self._latest = latest

        def keep(keys: Tensor) -> None:
            latest[:] = [keys[:, -1].detach()]

        self._unhook = weakref.finalize(self, watch_keys(model, store.key_layer, keep).remove)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        self.check_usable_with(self._model)
        if not self.retriever.applies_at(input_ids.shape[1]):
            return scores
        if not self._latest or len(self._latest[0]) != len(scores):
            raise UserError(_OTHER_MODEL)
        queries = self._latest.pop().to(scores.device)
        # Scores are logits in greedy search and log-probabilities in beam search. Either keeps its total.
        log_probs = scores.float().log_softmax(1)
        best = scores.max(1, keepdim=True)
        log_total = (best.values - log_probs.gather(1, best.indices)).nan_to_num(nan=-torch.inf)
        log_probs = log_probs.nan_to_num_(nan=-torch.inf, neginf=-torch.inf)
        rows = torch.arange(len(scores), device=scores.device)
        trails = self._trails.before(input_ids, queries)
        retrieved = self.retriever(queries, log_probs, rows, trails, self._draws(input_ids))
        self._trails.after(input_ids, retrieved.trails)
        return retrieved.perturbed.over_vocabulary(log_probs).add_(log_total)

    def check_usable_with(self, model: PreTrainedModel) -> None:
        if not self._unhook.alive:
            raise UserError("This KNNLogitsProcessor is closed. Make a new one.")
        if model is not self._model:
            self.retriever.store.check_model(model)

    def close(self) -> None:
        self._unhook()
        self._latest.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _draws(self, input_ids: Tensor) -> Draws:
        """`generate` never says when a call begins, so the draws follow from the seed and the prefixes."""
        prefixes = zlib.crc32(input_ids.cpu().numpy().tobytes())
        return Draws(sentence_generators(self.seed, [[prefixes]]), [len(input_ids)])


_OTHER_MODEL = (
    "The KNNLogitsProcessor saw no decoder states for this step. Use it with the model that it was made "
    "for, and without assisted decoding."
)
