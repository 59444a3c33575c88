"""EDITOR and its autoregressive baselines, behind one interface for the training loop."""

from typing import Any

from accelerate.utils import send_to_device
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PegasusConfig, PegasusForConditionalGeneration, PreTrainedModel, TokenizersBackend

from hf_editor.model.configuration_editor import EditorConfig
from hf_editor.model.modeling_editor import EditorForConditionalGeneration
from hf_editor.model.sequences_editor import BOS, EOS, PAD
from hf_editor.model.subwords_editor import SPECIAL_TOKENS
from hf_editor.model.tokenization_editor import EditorTokenizer
from hf_editor.settings import HEAD_WIDTH, TrainingSettings
from hf_knn_diverse.errors import UserError


def editor_config(settings: TrainingSettings, vocab_size: int) -> EditorConfig:
    return EditorConfig(
        **_common_config(settings, vocab_size),
        ffn_dim=4 * settings.width,
        num_attention_heads=settings.width // HEAD_WIDTH,
        recipe=settings.recipe,
        cautious=settings.recipe == "default",
    )


def new_model(
    settings: TrainingSettings,
    tokenizer: EditorTokenizer,
    max_length_ratio: float,
    inherited: dict[str, Any] | None,
) -> PreTrainedModel:
    """With random weights. `inherited` is the config that `--init` led to."""
    if settings.architecture != "editor":
        return _baseline(settings, len(tokenizer), max_length_ratio)
    config = EditorConfig(**inherited) if inherited else editor_config(settings, len(tokenizer))
    config.max_length_ratio = max(max_length_ratio, config.max_length_ratio if inherited else 0)
    config.dropout, config.repairs_matches = settings.dropout, tokenizer.repairs_matches
    if settings.max_pair_tokens > config.max_tokens:
        raise UserError(
            f"{settings.init} reads at most {config.max_tokens:,} tokens. Lower --max-pair-tokens."
        )
    return EditorForConditionalGeneration(config)


def _common_config(settings: TrainingSettings, vocab_size: int) -> dict[str, Any]:
    decoder_layers = 1 if settings.architecture == "deep-encoder" else settings.layers
    return {
        "vocab_size": vocab_size,
        "d_model": settings.width,
        "encoder_layers": 2 * settings.layers - decoder_layers,
        "decoder_layers": decoder_layers,
        "dropout": settings.dropout,
        "max_tokens": max(EditorConfig.max_tokens, settings.max_pair_tokens),
        "source_lang": settings.source_lang,
        "target_lang": settings.target_lang,
    }


def _baseline(settings: TrainingSettings, vocab_size: int, max_length_ratio: float) -> PreTrainedModel:
    heads, ffn_dim = settings.width // HEAD_WIDTH, 4 * settings.width
    common = _common_config(settings, vocab_size) | {"max_length_ratio": max_length_ratio}
    # Pegasus is the stock architecture nearest to ours: pre-norm, sinusoids and tied embeddings.
    config = PegasusConfig(
        **common,
        encoder_ffn_dim=ffn_dim,
        decoder_ffn_dim=ffn_dim,
        encoder_attention_heads=heads,
        decoder_attention_heads=heads,
        max_position_embeddings=common["max_tokens"] + 1,
        activation_function="relu",
        scale_embedding=True,
        # True of every Pegasus, but the converter of CTranslate2 looks them up.
        normalize_before=True,
        normalize_embedding=False,
        pad_token_id=PAD,
        bos_token_id=BOS,
        eos_token_id=EOS,
        forced_eos_token_id=None,
        decoder_start_token_id=PAD,
    )
    return PegasusForConditionalGeneration(config)


def tokenizer_for(settings: TrainingSettings, tokenizer: EditorTokenizer) -> TokenizersBackend:
    """A baseline gets the same subwords in a stock class, which returns no drafts."""
    if settings.architecture == "editor":
        return tokenizer
    return TokenizersBackend(
        tokenizer_object=tokenizer.backend_tokenizer,
        split_special_tokens=True,
        model_input_names=["input_ids", "attention_mask"],
        **SPECIAL_TOKENS,
    )


def batch_loss(settings: TrainingSettings, model: nn.Module, batch: dict[str, Tensor]) -> Tensor:
    if settings.architecture == "editor":
        return model(**batch).loss  # EDITOR reads its ids on the CPU
    batch = send_to_device(batch, next(model.parameters()).device, non_blocking=True)
    labels = batch["labels"]
    previous = F.pad(labels[:, :-1], (1, 0), value=PAD)
    logits = model(batch["input_ids"], batch["attention_mask"], previous, use_cache=False).logits
    return F.cross_entropy(logits.flatten(0, 1), labels.flatten(), ignore_index=PAD, label_smoothing=0.1)
