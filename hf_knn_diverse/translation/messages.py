"""Translating a program's messages as plain texts: each branch of an ICU message, and no accelerator."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from hf_knn_diverse.results import Translation
from hf_knn_diverse.text import icu
from hf_knn_diverse.text.accelerators import accelerator_of, marked, unmarked
from hf_knn_diverse.text.languages import plural_categories
from hf_knn_diverse.text.source_text import normalized, with_margins_of
from hf_knn_diverse.translation.paragraphs import Translate, combined

Finish = Callable[[Mapping[str, Translation]], Translation]


def translate_messages(messages: Sequence[str], translate: Translate, target_lang: str) -> list[Translation]:
    """`translate` is given each plain text once, in NFC and without the space around it."""
    plans = [_plan(message, target_lang) for message in messages]
    texts = list(dict.fromkeys(text for its, _ in plans for text in its))
    found = dict(zip(texts, translate(texts), strict=True))
    return [finish(found) for _, finish in plans]


def _plan(message: str, target_lang: str) -> tuple[list[str], Finish]:
    """The plain texts of a message, and how their translations make its own."""
    text = normalized(message).strip()
    try:
        tree = icu.parse(text)
    except icu.UnusableMessage as error:
        failed = Translation.failed(text, str(error))
        return [], lambda _: failed
    if tree:
        leaves = list(dict.fromkeys(leaf.strip() for leaf in icu.leaves(tree)))

        def join(texts: list[str]) -> str:
            of_leaf = dict(zip(leaves, texts, strict=True))
            categories, number = plural_categories(target_lang), icu.number_in(text)
            return icu.written(
                tree, lambda leaf: with_margins_of(leaf, of_leaf[leaf.strip()]), number, categories
            )

        return leaves, lambda found: combined(text, [found[leaf] for leaf in leaves], join)
    if accelerator := accelerator_of(message):
        plain = unmarked(text, accelerator.mark)
        return [plain], lambda found: found[plain].mapped(partial(marked, accelerator=accelerator))
    return [text], lambda found: found[text]
