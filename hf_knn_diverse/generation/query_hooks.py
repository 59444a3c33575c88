"""Reading what a logits processor is not told: the decoder's states, and the sources."""

import threading
from typing import Any

from torch import Tensor, nn
from transformers import PreTrainedModel

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.models.architectures import watch_keys
from hf_knn_diverse.models.inference_copy import ReadOnlyHook


class QueryHooks:
    """Hooks that keep a model's last queries and sources. They hold no processor, so one can be collected."""

    def __init__(self, model: PreTrainedModel, key_layer: str) -> None:
        self._local = threading.local()  # each thread has a forward pass of its own
        self._hooks = [watch_keys(model, key_layer, self._keep_queries)]
        if model.config.is_encoder_decoder:
            self._hooks.append(
                model.get_encoder().register_forward_pre_hook(
                    ReadOnlyHook(self._keep_sources), with_kwargs=True
                )
            )

    def take_queries(self, rows: int) -> Tensor:
        queries = vars(self._local).pop("queries", None)
        if queries is None or len(queries) != rows:
            raise UserError(
                "The KNNLogitsProcessor saw no decoder states for this step. Use it with the model that it "
                "was made for, and without assisted decoding."
            )
        return queries

    def take_sources(self) -> list[list[int]]:
        sources = vars(self._local).pop("sources", None)
        return [] if sources is None else sources.tolist()

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()
        self._local = threading.local()

    def _keep_queries(self, keys: Tensor) -> None:
        self._local.queries = keys[:, -1].detach()

    def _keep_sources(self, _: nn.Module, args: tuple, kwargs: dict[str, Any]) -> None:
        self._local.sources = args[0] if args else kwargs.get("input_ids")
