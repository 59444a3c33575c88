"""The shapes that metrics accept, and the checks on them."""

from collections.abc import Iterable, Mapping, Sized
from itertools import islice
from typing import Any

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.text.languages import same_language
from hf_knn_diverse.text.source_text import normalized

Texts = Iterable[Any]  # for each sentence, one text or several; see `as_lists`
Lists = list[list[str]]


def as_lists(texts: Texts, lang: str | None = None) -> Lists:
    """One list for each sentence, in NFC. A sentence with no text counts as one empty text.

    An entry may also be a `Translation`, or one of a dataset's `translation` column, of which `lang` is read.
    """
    if isinstance(texts, str | Mapping):
        raise UserError(
            "Metrics take a list with one entry for each sentence, not a single string or a dict."
        )
    lists = [list(map(normalized, _texts_of(item, lang))) or [""] for item in texts]
    if not lists:
        raise UserError("There is nothing to evaluate. Give at least one sentence.")
    return lists


def _texts_of(item: Any, lang: str | None) -> Iterable[str]:
    if not isinstance(item, Mapping):
        return [item] if isinstance(item, str) else getattr(item, "texts", item)
    by_language = item.get("translation", item)
    if found := [text for code, text in by_language.items() if lang and same_language(code, lang)]:
        return found
    raise UserError(f"An entry holds the languages {', '.join(by_language)}. Choose one with target_lang.")


def paired(candidates: Texts, references: Texts, target_lang: str | None = None) -> tuple[Lists, Lists]:
    """Without a `target_lang`, the references are the language that does not hold the sources."""
    candidates, references = (
        each if isinstance(each, str | Mapping) else list(each) for each in (candidates, references)
    )
    for candidate, reference in islice(zip(candidates, references, strict=False), 1):
        if not target_lang and isinstance(reference, Mapping) and hasattr(candidate, "source"):
            others = [
                code
                for code, text in reference.get("translation", reference).items()
                if text != candidate.source
            ]
            target_lang = others[0] if len(others) == 1 else None
    candidate_lists, reference_lists = as_lists(candidates, target_lang), as_lists(references, target_lang)
    check_count(candidate_lists, reference_lists, "references")
    return candidate_lists, reference_lists


def check_count(candidates: Sized, others: Sized, name: str) -> None:
    if len(candidates) != len(others):
        raise UserError(
            f"There are candidates for {len(candidates)} sentences, but {name} for {len(others)}. "
            "Give one for each sentence, in the same order."
        )
