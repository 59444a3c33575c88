"""The settings that a checkpoint carries."""

from typing import Any

from transformers import PreTrainedConfig

from .sequences_editor import BOS, EOS, FIRST_WORD, PAD

FORMAT_VERSION = 2
RECIPES = ("default", "paper")


class EditorConfig(PreTrainedConfig):
    """The size and recipe of an EDITOR, and its defaults for `generate`. The default size is the paper's."""

    model_type = "editor"
    attribute_map = {"hidden_size": "d_model"}  # noqa: RUF012

    vocab_size: int = 16_384  # the tokens that it can write
    d_model: int = 512
    ffn_dim: int = 2048
    num_attention_heads: int = 8
    encoder_layers: int = 6
    decoder_layers: int = 6
    dropout: float = 0.3
    recipe: str = "default"  # the heads, oracle and roll-in
    source_lang: str | None = None
    target_lang: str | None = None
    label_smoothing: float = 0.0  # of the default recipe's token head
    repairs_matches: bool = False  # whether it knows a match's outdated tokens
    pretrained_config: dict[str, Any] | None = None  # of the model whose frozen encoder reads the source
    readable_tokens: int = 0  # with that encoder: all that the tokenizer has

    eos_penalty: float = 0.0  # taken off the log-probability of inserting nothing
    gloss_bias: float = 0.0  # added to the log-odds of keeping a token from the lexicon
    first_blank_penalty: float = 0.0  # taken off the logit of leaving a placeholder empty, in the first round
    later_blank_penalty: float = 0.0
    cautious: bool = False  # after the first round: no eos_penalty, and no token put beside its own copy
    max_rounds: int = 10
    settled_share: float = 0.0  # a round is the last if a smaller share of its result is new tokens
    max_length_ratio: float = 2.0  # of output tokens to source tokens
    max_tokens: int = 1024  # of a source, a target or a draft

    format_version: int = FORMAT_VERSION
    is_encoder_decoder: bool = True
    tie_word_embeddings: bool = True
    pad_token_id: int = PAD
    bos_token_id: int = BOS
    eos_token_id: int = EOS

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"This checkpoint has format {self.format_version}. Upgrade hf-knn-diverse.")
        if self.recipe not in RECIPES:
            raise ValueError(f"recipe must be one of {RECIPES}, not {self.recipe!r}.")
        if self.vocab_size <= FIRST_WORD:
            raise ValueError(f"vocab_size must exceed the {FIRST_WORD} special and byte tokens.")
        if self.d_model % 4 or self.d_model % self.num_attention_heads:
            raise ValueError("d_model must be a multiple of 4 and of num_attention_heads.")
