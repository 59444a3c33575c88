"""Matching the language that a user asks for with the ones that a corpus names."""

from collections.abc import Collection

from hf_knn_diverse.corpus.entries import Request
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.text.languages import normalize, same_language


def find_language(wanted: str, available: Collection[str], where: object, flag: str) -> str | None:
    """The available code that stands for `wanted`. An exact match wins, and a tie is an error."""
    exact = [code for code in available if normalize(code) == normalize(wanted)]
    choices = exact or [code for code in available if same_language(code, wanted)]
    if len(choices) > 1:
        raise UserError(
            f"{where}: {wanted!r} could be {' or '.join(sorted(choices))}. Choose one with {flag}."
        )
    return choices[0] if choices else None


def find_languages(request: Request, available: Collection[str], where: object) -> tuple[str, str] | None:
    """The available codes of the source and the target, if both are there."""
    source = find_language(request.source_lang, available, where, "--source-lang")
    target = find_language(request.target_lang, available, where, "--target-lang")
    return (source, target) if source and target and source != target else None


def require_languages(request: Request, available: Collection[str], where: object) -> tuple[str, str]:
    """Like `find_languages`, for a corpus that must have both."""
    if found := find_languages(request, available, where):
        return found
    raise UserError(
        f"{where} does not hold both {request.source_lang} and {request.target_lang}. Its languages are: "
        f"{', '.join(sorted(available)) or 'none'}. Choose from them with --source-lang and --target-lang."
    )


def codes_to_read(request: Request, available: set[str], where: object) -> list[list[str]]:
    """The codes of the source and the target, best first: a merged memory may say both `en` and `en-US`."""
    chosen = require_languages(request, available, where)
    others = [
        [code for code in available - set(chosen) if same_language(code, wanted)]
        for wanted in request.languages
    ]
    return [
        [code, *more] if len(more) == 1 and others[0] != others[1] else [code]
        for code, more in zip(chosen, others, strict=True)
    ]
