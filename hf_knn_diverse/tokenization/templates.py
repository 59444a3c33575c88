"""How each family of models is asked for a language pair, and which pairs it refuses."""

import re
from typing import TYPE_CHECKING, Any

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.text.languages import closest_code, normalize, parsed, primary_language

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

SOURCE, EXAMPLES = "{source}", "{examples}"
_TARGET_TOKEN = re.compile(r">>(\w+)<<|<2([a-z]{2,3}(?:_\w+)?)>")  # of multilingual OPUS-MT, and of MADLAD
_FIRST_T5 = re.compile(r"(?:^|/)t5-(?:small|base|large|3b|11b)$")
_ANSWER = "⁂"  # stands for the assistant's answer in a chat


def default_template(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    source_lang: str,
    target_lang: str,
    with_examples: bool,
) -> str:
    if model.config.is_encoder_decoder:
        found = filter(None, map(_TARGET_TOKEN.fullmatch, tokenizer.get_vocab()))
        if tokens := {each[1] or each[2]: each[0] for each in found}:
            return f"{tokens[closest_code(target_lang, tokens)]} {SOURCE}"
        if model.config.model_type not in ("t5", "mt5"):
            return SOURCE
        source, target = (_tag(lang).language_name() for lang in (source_lang, target_lang))
        return f"translate {source} to {target}: {SOURCE}"
    if "source_lang_code" in str(tokenizer.chat_template):  # TranslateGemma writes its own instruction
        languages = {"source_lang_code": str(_tag(source_lang)), "target_lang_code": str(_tag(target_lang))}
        return _chat(tokenizer, [{"type": "text", **languages, "text": SOURCE}])
    source, target = map(_name, (source_lang, target_lang))
    request, lines = (
        f"Translate from {source} to {target}.",
        f"{EXAMPLES * with_examples}{source}: {SOURCE}\n{target}:",
    )
    if not tokenizer.chat_template:
        return f"{request}\n{lines}"
    if with_examples:  # they open the answer, which even a small model continues in kind
        return _chat(tokenizer, request) + lines
    return _chat(tokenizer, f"{request} Answer with the translation alone.\n{SOURCE}")


def check_pair(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, source_lang: str, target_lang: str
) -> None:
    """Refuse a language that the model is known to lack. A name for a group of languages tells nothing."""
    declared = getattr(model.config, "langs", None) or [
        getattr(tokenizer, f"{side}_lang", None) for side in ("source", "target")
    ]
    if _FIRST_T5.search(model.name_or_path):
        declared = ["en", "de+fr+ro"]
    for lang, names in zip((source_lang, target_lang), declared, strict=True):
        known = names.split("+") if isinstance(names, str) else []
        if (
            known
            and all(map(_is_one_language, known))
            and parsed(lang).primary not in {parsed(each).primary for each in known}
        ):
            raise UserError(
                f"The model translates from {declared[0]} to {declared[1]}, and not from {source_lang} to "
                f"{target_lang}. Choose another model, or give the --template that you trained it with."
            )


def end_of_turn(tokenizer: PreTrainedTokenizerBase) -> int | None:
    """The token with which a chat model ends its answer, such as Gemma's `<end_of_turn>`."""
    if not tokenizer.chat_template or "source_lang_code" in str(tokenizer.chat_template):
        return tokenizer.get_added_vocab().get("<end_of_turn>")
    turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": _ANSWER}]
    after = tokenizer.apply_chat_template(turns, tokenize=False).rpartition(_ANSWER)[2].lstrip()
    return next(
        (
            token
            for text, token in tokenizer.get_added_vocab().items()
            if text.strip() and after.startswith(text)
        ),
        None,
    )


def _chat(tokenizer: PreTrainedTokenizerBase, content: Any) -> str:
    turns = [{"role": "user", "content": content}]
    chat = tokenizer.apply_chat_template(
        turns, tokenize=False, add_generation_prompt=True, enable_thinking=False
    )
    return chat.removeprefix(tokenizer.decode(tokenizer("")["input_ids"]))  # tokenising adds BOS again


def _is_one_language(code: str) -> bool:
    """OPUS-MT names a group in capitals, or by a code of three letters that has none of two."""
    return code[:2].islower() and len(primary_language(code)) == 2


def _name(lang: str) -> str:
    """With its script or region, as in "Portuguese (Brazil)"."""
    return _tag(lang).simplify_script().display_name()


def _tag(lang: str) -> Any:
    import langcodes

    if not langcodes.tag_is_valid(normalize(lang)):
        raise UserError(f"{lang!r} is not a language code. Use one such as en, de or pt-BR.")
    return langcodes.Language.get(normalize(lang))
