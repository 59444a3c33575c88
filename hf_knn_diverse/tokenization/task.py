"""A language pair, and the prompt that asks a model for it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.text import Pair
from hf_knn_diverse.tokenization.templates import EXAMPLES, SOURCE, check_pair, default_template

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase


@dataclass(frozen=True)
class Task:
    """`template` is the model's whole input, with `{source}` where the sentence goes.

    It may have `{examples}` before that. Each example repeats what follows, and adds its translation.
    """

    source_lang: str
    target_lang: str
    template: str = SOURCE

    def __post_init__(self) -> None:
        if self.template.count(SOURCE) != 1:
            raise UserError(f"The template must hold {SOURCE} exactly once, and {self.template!r} does not.")
        if (
            self.template.count(EXAMPLES) != self.template.partition(SOURCE)[0].count(EXAMPLES)
            or self.template.count(EXAMPLES) > 1
        ):
            raise UserError(f"The template may hold {EXAMPLES} once, before {SOURCE}.")

    @classmethod
    def for_model(
        cls,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        source_lang: str,
        target_lang: str,
        template: str | None = None,
        with_examples: bool = False,
    ) -> Task:
        """`with_examples` gives a language model's default template a place for them."""
        if template is None:
            check_pair(model, tokenizer, source_lang, target_lang)
            template = default_template(model, tokenizer, source_lang, target_lang, with_examples)
        return cls(source_lang, target_lang, template)

    @property
    def takes_examples(self) -> bool:
        return EXAMPLES in self.template

    def prompt(self, source: str, examples: Iterable[Pair] = ()) -> str:
        head, _, request = self.template.rpartition(EXAMPLES)
        space = "" if request[-1].isspace() else " "
        shown = (
            f"{request.replace(SOURCE, one)}{space}{other}\n"
            for one, other in examples
            if self.takes_examples
        )
        return head + "".join(shown) + request.replace(SOURCE, source)
