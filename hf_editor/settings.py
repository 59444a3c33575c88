"""Choices, defaults and the settings of a training run. `--help` reads these, so they import no torch."""

import math
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args, get_origin, get_type_hints

from hf_editor.model.sequences_editor import FIRST_WORD
from hf_knn_diverse.errors import UserError

DraftKind = Literal["empty", "lexicon", "memory"]
Preset = Literal["small", "base"]
Architecture = Literal["editor", "autoregressive", "deep-encoder"]
RecipeName = Literal["default", "paper"]
Precision = Literal["auto", "float32", "bfloat16"]
Optimizer = Literal["muon", "adam"]
Schedule = Literal["linear", "inverse-sqrt"]

MIN_CORRELATION = 0.2  # of a lexicon entry; the paper's
MIN_SHARE = 0.2  # of a source token's sentences that hold its entry; ours
MIN_SIMILARITY = 0.3  # of a memory's match
HEAD_WIDTH = 64
BATCH_SIZE = 64
TEACHER_BEAMS = 4
TEACHER_BATCH_SIZE = 32


@dataclass(frozen=True)
class TrainingSettings:
    """The defaults are the `small` preset."""

    source_lang: str
    target_lang: str
    architecture: Architecture = "editor"
    recipe: RecipeName = "default"
    draft: DraftKind = "lexicon"  # the drafts that are mixed into training
    seed: int = 0
    init: str | None = None  # an EDITOR to continue, or a pretrained translation model to build on
    template: str | None = None  # that model's input
    variations: int = 10_000  # of the sources, which that model translates

    vocab_size: int = 6144
    width: int = 256
    layers: int = 3  # in the encoder, and in the decoder
    dropout: float = 0.0
    max_pair_tokens: int = 256  # a pair with a longer side is left out
    min_correlation: float = MIN_CORRELATION
    min_share: float = MIN_SHARE

    max_steps: int = 2000
    max_minutes: float | None = None  # replaces max_steps
    batch_tokens: int = 3072  # in one step, over all processes and accumulated batches
    accumulation: int = 1
    optimizer: Optimizer = "muon"
    schedule: Schedule = "linear"
    learning_rate: float = 3e-3
    warmup_steps: int = 80
    weight_decay: float = 0.1
    precision: Precision = "auto"  # bf16 where the hardware has it

    eval_steps: int = 500  # between dev scores, and between checkpoints
    save_minutes: float = 5.0  # the longest time between checkpoints
    tokenize: str | None = None  # sacrebleu's tokenizer; by default, the target language's

    @classmethod
    def from_preset(cls, preset: Preset, **settings: Any) -> Self:
        if preset not in PRESETS:
            raise UserError(f"Unknown preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
        # A baseline gets through more epochs in the same time, and overfits without dropout.
        baseline: dict[str, Any] = (
            {"dropout": 0.1} if settings.get("architecture", "editor") != "editor" else {}
        )
        return cls(
            **baseline
            | PRESETS[preset]
            | (WITH_INIT if settings.get("init") and preset == "small" else {})
            | settings
        )

    def __post_init__(self) -> None:
        for name, hint in get_type_hints(type(self)).items():
            if get_origin(hint) is Literal:
                self._require(
                    name, getattr(self, name) in get_args(hint), f"one of {', '.join(get_args(hint))}"
                )
        for name in _POSITIVE:
            value = getattr(self, name)
            self._require(name, value is None or 0 < value < math.inf, "above 0")
        for name in ("dropout", "min_correlation", "min_share"):
            self._require(name, 0 <= getattr(self, name) <= 1, "from 0 to 1")
        for name in ("seed", "weight_decay", "variations"):
            self._require(name, getattr(self, name) >= 0, "0 or more")
        self._require("vocab_size", self.vocab_size >= FIRST_WORD + 64, f"at least {FIRST_WORD + 64}")
        self._require("width", self.width % HEAD_WIDTH == 0, f"a multiple of {HEAD_WIDTH}")
        self._require("architecture", not self.init or self.architecture == "editor", "editor with --init")

    @property
    def uses_memory(self) -> bool:
        return self.architecture == "editor" and self.draft == "memory"

    def _require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise UserError(f"--{name.replace('_', '-')} must be {rule}, not {getattr(self, name)!r}.")


_POSITIVE = (
    *("width", "layers", "max_pair_tokens", "max_steps", "max_minutes", "batch_tokens", "accumulation"),
    *("learning_rate", "warmup_steps", "eval_steps", "save_minutes"),
)

WITH_INIT: dict[str, Any] = {"batch_tokens": 1536, "learning_rate": 2e-3, "warmup_steps": 40}
PRESETS: dict[str, dict[str, Any]] = {
    "small": {},
    "base": {  # the paper's size and schedule
        "vocab_size": 16_384,
        "width": 512,
        "layers": 6,
        "dropout": 0.3,
        "max_steps": 300_000,
        "batch_tokens": 21_600,
        "optimizer": "adam",
        "schedule": "inverse-sqrt",
        "learning_rate": 5e-4,
        "warmup_steps": 10_000,
        "weight_decay": 0.01,
        "eval_steps": 2000,
    },
}
