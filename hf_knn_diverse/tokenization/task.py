"""A language pair, and the prompt that asks a model for it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hf_knn_diverse.errors import UserError

if TYPE_CHECKING:
    from langcodes import Language
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

SOURCE = "{source}"


@dataclass(frozen=True)
class Task:
    """`template` is the model's whole input, with `{source}` where the sentence goes."""

    source_lang: str
    target_lang: str
    template: str = SOURCE

    def __post_init__(self) -> None:
        if self.template.count(SOURCE) != 1:
            raise UserError(f"The template must hold {SOURCE} exactly once, and {self.template!r} does not.")

    @classmethod
    def for_model(
        cls,
        model: PreTrainedModel,
        tokenizer: PreTrainedTokenizerBase,
        source_lang: str,
        target_lang: str,
        template: str | None = None,
    ) -> Task:
        if template is None:
            template = _default_template(model, tokenizer, source_lang, target_lang)
        return cls(source_lang, target_lang, template)

    def prompt(self, source: str) -> str:
        return self.template.replace(SOURCE, source)


def closest_code(lang: str, codes: Iterable[str]) -> str:
    """A multilingual model's own name for a language: `de` is `de_DE` to mBART and `deu_Latn` to NLLB."""
    import langcodes

    codes = sorted(codes)
    if lang in codes:
        return lang
    tags = {code.removesuffix("_XX"): code for code in codes}
    match = langcodes.closest_supported_match(str(_language(lang)), list(tags), max_distance=9)
    if match is None:
        raise UserError(f"The model does not know the language {lang!r}. It has: {', '.join(codes)}.")
    return tags[match]


def _default_template(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, source_lang: str, target_lang: str
) -> str:
    is_t5 = model.config.model_type in ("t5", "mt5")
    if model.config.is_encoder_decoder and not is_t5:
        return SOURCE
    source, target = (_language(lang).language_name() for lang in (source_lang, target_lang))
    if is_t5:
        return f"translate {source} to {target}: {SOURCE}"
    if not tokenizer.chat_template:
        return f"Translate from {source} to {target}.\n{source}: {SOURCE}\n{target}:"
    request = f"Translate from {source} to {target}. Answer with the translation alone.\n{SOURCE}"
    chat = tokenizer.apply_chat_template(
        [{"role": "user", "content": request}], tokenize=False, add_generation_prompt=True
    )
    return chat.removeprefix(tokenizer.decode(tokenizer("")["input_ids"]))  # tokenising adds BOS again


def _language(lang: str) -> Language:
    import langcodes

    if not langcodes.tag_is_valid(lang):
        raise UserError(f"{lang!r} is not a language code. Use one such as en, de or pt-BR.")
    return langcodes.Language.get(lang)
