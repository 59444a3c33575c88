"""The settings of Nishida et al. for `facebook/wmt19-de-en`, and perturbations written as text."""

from dataclasses import dataclass
from typing import Any

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.settings import Search


@dataclass(frozen=True)
class Preset:
    k: int
    weight: float
    temperature: float
    static: tuple[float, float]
    adaptive: tuple[float, float]
    randomized: tuple[float]


PRESETS = {
    "koran": Preset(64, 0.8, 100, (49.4, 1.15), (0.2, 0.1), (2.9,)),
    "it": Preset(64, 0.7, 10, (23.8, 3.2), (0.1, 0.05), (2.0,)),
    "medical": Preset(64, 0.8, 10, (38.2, 0.35), (0.1, 0.1), (2.7,)),
    "law": Preset(64, 0.8, 10, (16.9, 2.0), (0.05, 0.05), (3.2,)),
    "subtitles": Preset(64, 0.7, 10, (36.0, 0.2), (0.1, 0.05), (3.1,)),
    "wmt": Preset(32, 0.2, 100, (18.9, 1.4), (0.025, 0.8), (3.7,)),
}
PERTURBATIONS = ("static", "adaptive", "randomized")
PAPER_METHOD = {
    "search": Search.GROUPS,
    "keep_placeholders": False,
    "keep_meaning": False,
    "split_sentences": False,
}


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise UserError(f"There is no preset {name!r}. Choose from {', '.join(PRESETS)}.")
    return PRESETS[name]


def expand(options: dict[str, Any]) -> dict[str, Any]:
    """Fields of `Settings`, from options that may name a preset or write a perturbation as text."""
    options = dict(options)
    preset = None
    if name := options.pop("preset", None):
        preset = preset_named(name)
        retrieval = {"k": preset.k, "weight": preset.weight, "temperature": preset.temperature}
        options = PAPER_METHOD | retrieval | options
    if isinstance(text := options.get("perturbation"), str):
        options["perturbation"] = _perturbation(text, preset)
    return options


def _perturbation(text: str, preset: Preset | None) -> Any:
    from hf_knn_diverse.retrieval.perturbations import BUILT_IN

    if text == "none":
        return None
    kind, _, sizes = text.partition(":")
    try:
        make = dict(zip(PERTURBATIONS, BUILT_IN, strict=True))[kind]
        return make(*(getattr(preset, kind) if preset and not sizes else map(float, sizes.split(","))))
    except UserError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"Cannot read the perturbation {text!r}. "
            "Write static:MEAN,STD, adaptive:MEAN_SCALE,STD_SCALE, randomized:RATIO or none."
        ) from error
