"""Finding the source and the target among the names in a header or a record."""

import functools
import re
from collections.abc import Sequence

from hf_knn_diverse.corpus.entries import Request
from hf_knn_diverse.corpus.languages import find_languages
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.text.languages import normalize, primary_language

_CODE = r"[a-z]{2,3}(?:-(?:[a-z]{4}|\d{3}))?(?:-[a-z]{2})?"  # language, script or area, country
_ROLES = [("source", "target"), ("src", "tgt"), ("src", "trg"), ("source", "translation")]


@functools.cache
def _code_of_name() -> dict[str, str]:
    from translate.lang.data import languages

    return {
        name.strip().lower(): code
        for code, (names, *_) in languages.items()
        if code.isalpha()
        for name in names.split(";")
    } | {"chinese": "zh"}


def language_of(name: str) -> str | None:
    """The language that a column's name stands for: `de_DE`, `German` or `Target (de)`."""
    name = normalize(name)
    if name in _code_of_name():
        return _code_of_name()[name]
    if named := re.fullmatch(r"(\w+) \((.+)\)", name):
        if named[1] in _code_of_name():
            code = _code_of_name()[named[1]]
            return named[2] if primary_language(named[2]) == code else f"{code}-{named[2]}"
        name = named[2]
    return name if re.fullmatch(_CODE, name) else None


def find_columns(names: Sequence[str], request: Request, where: object) -> tuple[int, int] | None:
    """The positions of the source and the target: by --columns, by language, or else by role."""
    labels = [re.sub("[ -](text|segment)$", "", normalize(name)) for name in names]
    if chosen := request.options.column_names:
        return _positions([normalize(name) for name in names], [normalize(name) for name in chosen], where)
    asked = [normalize(code) for code in request.languages]
    codes = [label if label in asked else language_of(label) or "" for label in labels]
    if languages := find_languages(request, set(codes) - {""}, where):
        return _positions(codes, languages, where)
    return next(filter(None, (_positions(labels, roles, where) for roles in _ROLES)), None)


def looks_like_header(cells: Sequence[str], request: Request) -> bool:
    """Whether a row names languages or roles, though perhaps not the ones that were asked for."""
    languages = [(language_of(cell) or "").partition("-")[0] for cell in cells]  # "cat" is no Catalan
    return (
        any(normalize(code).partition("-")[0] in languages for code in request.languages)
        or all(language in _code_of_name().values() for language in languages)
        or any({normalize(cell) for cell in cells} == set(roles) for roles in _ROLES)
    )


def numbered_columns(request: Request) -> tuple[int, int] | None:
    """The positions that --columns gives as numbers."""
    match request.options.column_names:
        case [source, target] if source.isdecimal() and target.isdecimal() and int(source) and int(target):
            return int(source) - 1, int(target) - 1
    return None


def missing_columns(names: Sequence[str], request: Request, where: object) -> UserError:
    wanted = " and ".join(request.options.column_names or request.languages)
    found = ", ".join(repr(name[:40]) for name in names[:20]) or "nothing"
    return UserError(
        f"{where} has no columns named {wanted}. Found instead: {found}. "
        "Choose two by name or number with --columns SOURCE,TARGET, such as --columns 1,2."
    )


def _positions(labels: Sequence[str], wanted: Sequence[str], where: object) -> tuple[int, int] | None:
    if not all(label in labels for label in wanted):
        return None
    for label in wanted:
        if labels.count(label) > 1:
            raise UserError(
                f"{where} has several columns for {label!r}. Choose by number, such as --columns 1,2."
            )
    return labels.index(wanted[0]), labels.index(wanted[1])
