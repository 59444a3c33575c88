"""EDITOR and its autoregressive baselines, behind one interface for the training loop."""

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


def new_model(settings: TrainingSettings, vocab_size: int, max_length_ratio: float) -> PreTrainedModel:
    heads, ffn_dim = settings.width // HEAD_WIDTH, 4 * settings.width
    decoder_layers = 1 if settings.architecture == "deep-encoder" else settings.layers
    max_tokens = max(EditorConfig.max_tokens, settings.max_pair_tokens)
    shared = {
        "vocab_size": vocab_size,
        "d_model": settings.width,
        "encoder_layers": 2 * settings.layers - decoder_layers,
        "decoder_layers": decoder_layers,
        "dropout": settings.dropout,
        "max_length_ratio": max_length_ratio,
        "max_tokens": max_tokens,
        "source_lang": settings.source_lang,
        "target_lang": settings.target_lang,
    }
    if settings.architecture == "editor":
        config = EditorConfig(**shared, ffn_dim=ffn_dim, num_attention_heads=heads, recipe=settings.recipe)
        config.cautious = settings.recipe == "default"
        return EditorForConditionalGeneration(config)
    # Pegasus is the stock architecture nearest to ours: pre-norm, sinusoids and tied embeddings.
    config = PegasusConfig(
        **shared,
        encoder_ffn_dim=ffn_dim,
        decoder_ffn_dim=ffn_dim,
        encoder_attention_heads=heads,
        decoder_attention_heads=heads,
        max_position_embeddings=max_tokens + 1,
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
