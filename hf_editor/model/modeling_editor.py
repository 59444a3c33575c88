"""EDITOR: a non-autoregressive translation model that edits a draft."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from huggingface_hub import HfApi
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers import initialization as init
from transformers.modeling_outputs import Seq2SeqLMOutput

from .configuration_editor import EditorConfig
from .generation_editor import EditorGenerationMixin
from .layers_editor import Decoder, Transformer
from .model_card_editor import model_card
from .recipe_default_editor import DefaultRecipe
from .recipe_paper_editor import PaperRecipe
from .sequences_editor import PAD, Origin, Sequences


@dataclass
class DraftStates(Seq2SeqLMOutput):
    def __getitem__(self, key: Any) -> Any:
        if key == "logits":  # `Trainer` asks for them, and withholds the labels, when it smooths those
            raise ValueError(
                "EDITOR's loss does not come from one set of logits. In place of label_smoothing_factor, "
                "set model.config.label_smoothing."
            )
        return super().__getitem__(key)


class EditorForConditionalGeneration(PreTrainedModel, EditorGenerationMixin):
    config_class = EditorConfig
    base_model_prefix = "transformer"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = False  # the loss is a mean, which `Trainer` must scale
    _supports_sdpa = True
    _tied_weights_keys = {"transformer.token_head.weight": "transformer.tokens.weight"}  # noqa: RUF012

    def __init__(self, config: EditorConfig) -> None:
        super().__init__(config)
        self.transformer = Transformer(config)
        self.heads = PaperRecipe(config) if config.recipe == "paper" else DefaultRecipe(config)
        self.post_init()

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, nn.Embedding):
            init.normal_(module.weight, std=0.5 * self.config.d_model**-0.5)

    def get_input_embeddings(self) -> nn.Embedding:
        return self.transformer.tokens

    def set_input_embeddings(self, embeddings: nn.Embedding) -> None:
        self.transformer.tokens = embeddings

    def get_output_embeddings(self) -> nn.Linear:
        return self.transformer.token_head

    def set_output_embeddings(self, head: nn.Linear) -> None:
        self.transformer.token_head = head

    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        draft_ids: Tensor | None = None,
        draft_origins: Tensor | None = None,
        labels: Tensor | None = None,
        source_states: Tensor | None = None,
        **unused: Any,
    ) -> Seq2SeqLMOutput:
        """With `labels`, the loss. Without, the draft's states.

        The loss's noise follows torch's seed in training, and is always the same in evaluation.
        `source_states` are those of the pretrained encoder, if known. PEFT passes `unused` options as None.
        """
        if given := [name for name, value in unused.items() if value is not None and name != "return_dict"]:
            raise TypeError(f"EDITOR takes no {given[0]!r}.")
        decoder, draft, _ = self.start(input_ids, attention_mask, draft_ids, draft_origins, source_states)
        if labels is None:
            return DraftStates(decoder_hidden_states=(decoder(draft),))
        self._check_length("target", labels)
        rng = np.random.default_rng(int(torch.randint(2**62, ())) if self.training else 0)
        reference = Sequences.from_tokens(labels.cpu().numpy())
        return Seq2SeqLMOutput(loss=self.heads.loss(decoder, reference, draft, rng))

    def start(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None,
        draft_ids: Tensor | None,
        draft_origins: Tensor | None,
        source_states: Tensor | None = None,
    ) -> tuple[Decoder, Sequences, np.ndarray]:
        """Encode the sources. Returns their decoder, the drafts, and the sources' lengths."""
        draft_ids = input_ids[:, :0] if draft_ids is None else draft_ids
        self._check_length("source", input_ids)
        self._check_length("draft", draft_ids)
        mask = (input_ids != PAD if attention_mask is None else attention_mask > 0).cpu().numpy()
        origins = Origin.TEXT if draft_origins is None else draft_origins.cpu().numpy()
        draft = Sequences.from_tokens(draft_ids.cpu().numpy(), origins)
        return self.transformer.encode(input_ids.cpu().numpy(), mask, source_states), draft, mask.sum(1)

    def push_to_hub(self, repo_id: str, **kwargs: Any) -> Any:
        """As for any model, but a new repository gets a model card in place of the blank form."""
        api = HfApi(token=kwargs.get("token"))
        repo_id = api.create_repo(repo_id, private=kwargs.get("private"), exist_ok=True).repo_id
        if set(api.list_repo_files(repo_id)) <= {".gitattributes"}:
            card = model_card(self.config).encode()
            api.upload_file(path_or_fileobj=card, path_in_repo="README.md", repo_id=repo_id)
        return super().push_to_hub(repo_id, **kwargs)

    def _check_length(self, name: str, ids: Tensor) -> None:
        if ids.shape[1] > self.config.max_tokens:
            raise ValueError(
                f"A {name} of {ids.shape[1]:,} tokens is over the limit of {self.config.max_tokens:,}. "
                "Split the text into sentences."
            )
