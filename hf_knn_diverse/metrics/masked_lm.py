"""The pseudo-log-likelihood (Salazar et al. 2020) of texts under a masked language model."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import torch
from tqdm.auto import tqdm
from transformers import AutoModelForMaskedLM, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.models.loading import choose_device
from hf_knn_diverse.settings import PLL_MODEL

_Row = tuple[int, list[int], int]  # the index of a text, its token ids, the position to mask
_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}
_BERT_LAYOUT = ("bert", "roberta", "xlm-roberta")


class PllScorer:
    """Masks each token in turn and averages its log-probability. A text seen before is not scored again."""

    def __init__(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, batch_tokens: int | None = None
    ) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.batch_tokens = batch_tokens or (2048 if model.device.type == "cpu" else 16384)
        self._scores: dict[str, float] = {}

    @classmethod
    def from_pretrained(
        cls, model: str = PLL_MODEL, device: str | None = None, precision: str = "fp32"
    ) -> Self:
        if precision not in _DTYPES:
            raise UserError(f"Unknown precision {precision!r}. Choose from: {', '.join(_DTYPES)}.")
        chosen = choose_device(device)
        try:
            loaded, info = AutoModelForMaskedLM.from_pretrained(
                model, dtype=_DTYPES[precision], output_loading_info=True
            )
            if info["missing_keys"]:
                raise ValueError("its head would be random")
        except ValueError as error:
            raise UserError(
                f"{model} is not a masked language model. Use one such as {PLL_MODEL}."
            ) from error
        return cls(loaded.to(chosen), AutoTokenizer.from_pretrained(model))

    def __call__(self, texts: Sequence[str]) -> list[float]:
        """The mean log-probability of each text's tokens, or NaN if it has none."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._scores]:
            self._scores.update(zip(new, self._score(new), strict=True))
        return [self._scores[text] for text in texts]

    def _score(self, texts: list[str]) -> list[float]:
        sums, counts = [0.0] * len(texts), [0] * len(texts)
        rows_by_length = self._masked_rows(texts)  # equal lengths need no padding and no attention mask
        with tqdm(
            desc="PLL", total=sum(map(len, rows_by_length.values())), unit="token", disable=None
        ) as bar:
            for length, rows in rows_by_length.items():
                step = max(1, self.batch_tokens // length)
                for start in range(0, len(rows), step):
                    owners, ids, positions = zip(*rows[start : start + step], strict=True)
                    for owner, value in zip(owners, self._log_probabilities(ids, positions), strict=True):
                        sums[owner] += value
                        counts[owner] += 1
                    bar.update(len(owners))
        return [total / count if count else math.nan for total, count in zip(sums, counts, strict=True)]

    def _masked_rows(self, texts: list[str]) -> dict[int, list[_Row]]:
        """A row for each token, grouped by length. Past the model's limit, a text is cut up."""
        windows = self.tokenizer(
            texts,
            truncation=True,
            max_length=min(self.tokenizer.model_max_length, self.model.config.max_position_embeddings),
            return_overflowing_tokens=True,
            return_special_tokens_mask=True,
            split_special_tokens=True,  # "[MASK]" in a candidate is text
        )
        rows: dict[int, list[_Row]] = defaultdict(list)
        for owner, ids, special in zip(
            windows["overflow_to_sample_mapping"],
            windows["input_ids"],
            windows["special_tokens_mask"],
            strict=True,
        ):
            rows[len(ids)] += [
                (owner, ids, position) for position in range(len(ids)) if not special[position]
            ]
        return rows

    @torch.inference_mode()
    def _log_probabilities(self, ids: Sequence[list[int]], positions: Sequence[int]) -> list[float]:
        input_ids = torch.tensor(ids, device=self.model.device)  # (rows, length)
        masked = torch.tensor(positions, device=self.model.device)[:, None]  # (rows, 1)
        with _keeping_only(masked, self.model):
            logits = self.model(input_ids.scatter(1, masked, self.tokenizer.mask_token_id)).logits
        return logits[:, 0].float().log_softmax(dim=-1).gather(1, input_ids.gather(1, masked))[:, 0].tolist()


@contextmanager
def _keeping_only(positions: torch.Tensor, model: PreTrainedModel) -> Iterator[None]:
    """Drop the other positions' states once nothing attends to them, so that they are never projected."""

    def pick(states: torch.Tensor) -> torch.Tensor:
        return states.take_along_dim(positions[..., None], dim=1)  # (rows, 1, width)

    def pick_output(_module: Any, _inputs: Any, output: Any) -> None:
        output.last_hidden_state = pick(output.last_hidden_state)

    if model.config.model_type in _BERT_LAYOUT:  # this also spares most of the last layer
        after_attention = model.base_model.encoder.layer[-1].attention.output
        hook = after_attention.register_forward_pre_hook(lambda _module, inputs: tuple(map(pick, inputs)))
    else:
        hook = model.base_model.register_forward_hook(pick_output)
    with hook:
        yield
