"""What a user can choose about retrieval and search. Every default is written here, and checked here."""

import enum
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from hf_knn_diverse.errors import UserError

Scorer = Callable[[str, list[str]], Iterable[float]]  # higher is better

PLL_MODEL = "google-bert/bert-base-multilingual-cased"  # judges fluency
MOST_NEIGHBORS = 2_048
MOST_CANDIDATES = 512
DEFAULT_EXAMPLES, MOST_EXAMPLES = 3, 32
_BEAMS_PER_CANDIDATE = 1.4  # spread search chooses its list from a larger pool
_FEWEST_BEAMS = 4


class Search(enum.StrEnum):
    SPREAD = "spread"
    GROUPS = "groups"
    BEAM = "beam"
    SAMPLE = "sample"


_SEARCH_OF = {
    "groups": Search.GROUPS,
    "diversity_penalty": Search.GROUPS,
    "top_p": Search.SAMPLE,
    "sampling_temperature": Search.SAMPLE,
    "diversity": Search.SPREAD,
}


class Precision(enum.StrEnum):
    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"
    INT8 = "int8"


@dataclass(frozen=True)
class Retrieval:
    k: int = 32
    weight: float | None = None  # None: the store's calibration sets it at each step
    temperature: float | None = None  # the same
    perturbation: Callable[[Any], Any] | None = None  # see `retrieval.perturbations`
    uniquify: bool = False
    keep_meaning: bool | None = None  # None: unless a weight and a temperature ask for the paper's rule
    gate: Callable[..., Any] | None = None  # one's own rule for the weight and the temperature

    def __post_init__(self) -> None:
        check_range("k", self.k, 1, MOST_NEIGHBORS)
        check_range("weight", self.weight, 0, 1)
        if self.temperature is not None and not 0 < self.temperature < math.inf:
            raise UserError(f"temperature must be above 0, not {self.temperature}.")
        if self.perturbation is not None and not callable(self.perturbation):
            raise UserError(f"perturbation must be one such as RandomizedKNN(2), not {self.perturbation!r}.")

        if self.gate is not None and not callable(self.gate):
            raise UserError(f"gate must be a function, not {self.gate!r}.")

    @property
    def keeps_meaning(self) -> bool:
        is_papers_rule = self.weight is not None and self.temperature is not None
        return not is_papers_rule if self.keep_meaning is None else self.keep_meaning


@dataclass(frozen=True)
class Settings(Retrieval):
    n: int = 1
    search: str = Search.SPREAD
    diversity: float = 0.5  # for spread
    beams: int | None = None  # for all but sample; None: n, and some more for spread
    groups: int | None = None  # for groups; None: one per beam
    diversity_penalty: float = 0.5  # for groups
    top_p: float = 0.9  # for sample
    sampling_temperature: float = 1.0  # for sample; transformers calls it `temperature`
    length_penalty: float = 1.0  # a score is the log-probability over the length to this power
    examples: int | None = None  # stored pairs in a language model's prompt; None: as many as its keys had
    seed: int | None = 0
    glossary: Any = None  # a `Glossary`, which the translator makes from a file, pairs or a dict
    keep_placeholders: bool = True
    number_arguments: bool = True  # printf's may be reordered, as in %2$s ... %1$s
    split_sentences: bool = True
    exact_matches: bool | None = None  # put a source's stored translation first; None: unless weight is given
    rerank: str | Scorer | None = None  # "mbr", or a function of the source and the texts
    share_states: bool | None = None  # nearly equal beams share their work; None: in int8 only
    max_new_tokens: int | None = None  # None: follows the source's length
    keep_going: bool = False  # a source that cannot be translated gets an `error`, and raises none
    batch_size: int | None = None  # sentences; None: chosen from the device, beams and length

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.search not in set(Search):
            raise UserError(f"search must be one of {', '.join(Search)}, not {self.search!r}.")
        if self.rerank not in (None, "mbr") and not callable(self.rerank):
            raise UserError(f"rerank must be mbr or a function, not {self.rerank!r}.")
        check_range("n", self.n, 1, MOST_CANDIDATES)
        check_range("beams", self.beams, self.n, MOST_CANDIDATES)
        check_range("groups", self.groups, 1, self.beam_count)
        if self.beam_count % self.group_count:
            raise UserError(f"{self.beam_count} beams do not divide into {self.groups} equal groups.")
        check_range("diversity", self.diversity, 0, 1)
        check_range("diversity_penalty", self.diversity_penalty, 0)
        check_range("top_p", self.top_p, 0, 1)
        check_range("sampling_temperature", self.sampling_temperature, 1e-3)
        check_range("length_penalty", self.length_penalty, -10, 10)
        check_range("examples", self.examples, 0, MOST_EXAMPLES)
        check_range("seed", self.seed, 0)
        check_range("max_new_tokens", self.max_new_tokens, 1)
        check_range("batch_size", self.batch_size, 1)

    @property
    def uses_exact_matches(self) -> bool:
        return self.weight is None if self.exact_matches is None else self.exact_matches and self.weight != 0

    @property
    def beam_count(self) -> int:
        with_spares = max(math.ceil(_BEAMS_PER_CANDIDATE * self.n), _FEWEST_BEAMS)
        return self.beams or (with_spares if self.search == Search.SPREAD else self.n)

    @property
    def group_count(self) -> int:
        return (self.groups or self.beam_count) if self.search == Search.GROUPS else 1


def with_search(given: dict[str, Any]) -> dict[str, Any]:
    """A caller's options, with the search that they imply. One that it would ignore is refused."""
    given = {name: value for name, value in given.items() if value is not None or name not in _SEARCH_OF}
    implied = {name: search for name, search in _SEARCH_OF.items() if name in given}
    search = given.get("search") or next(iter(implied.values()), None)
    for name, its in implied.items():
        if its != search:
            raise UserError(
                f"{name} belongs to the search {its}, and not to {search}. Leave one of them out."
            )
    if search == Search.SAMPLE and given.get("beams"):
        raise UserError("Sampling has no beams. Give the number of samples as n.")
    if search == Search.SAMPLE and given.get("temperature") and given.get("weight") is None:
        raise UserError(
            "temperature divides the neighbours' distances. Sampling's is sampling_temperature. "
            "If you do mean the neighbours', give their weight too."
        )
    return given | {"search": search} if search else given


def check_range(name: str, value: float | None, least: float, most: float = math.inf) -> None:
    if value is not None and not (least <= value <= most and math.isfinite(value)):
        allowed = f"{least} or more" if most == math.inf else f"from {least} to {most}"
        raise UserError(f"{name} must be {allowed}, not {value}.")
