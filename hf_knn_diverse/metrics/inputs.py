"""The shapes that metrics accept, and the checks on them."""

from collections.abc import Iterable, Sized

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.text.source_text import normalized

Texts = Iterable[str | Iterable[str]]  # for each sentence, one text or several
Lists = list[list[str]]


def as_lists(texts: Texts) -> Lists:
    """One list for each sentence, in NFC. A sentence with no text counts as one empty text."""
    if isinstance(texts, str):
        raise UserError("Metrics take a list with one entry for each sentence, not a single string.")
    lists = [list(map(normalized, [item] if isinstance(item, str) else item)) or [""] for item in texts]
    if not lists:
        raise UserError("There is nothing to evaluate. Give at least one sentence.")
    return lists


def paired(candidates: Texts, references: Texts) -> tuple[Lists, Lists]:
    candidate_lists, reference_lists = as_lists(candidates), as_lists(references)
    check_count(candidate_lists, reference_lists, "references")
    return candidate_lists, reference_lists


def check_count(candidates: Sized, others: Sized, name: str) -> None:
    if len(candidates) != len(others):
        raise UserError(
            f"There are candidates for {len(candidates)} sentences, but {name} for {len(others)}. "
            "Give one for each sentence, in the same order."
        )
