"""Comparing language codes. Models, stores and files share this notion of the same language."""

import functools
from collections.abc import Iterable
from typing import NamedTuple

import regex

from hf_knn_diverse.errors import UserError

_SCRIPT_OF_MODIFIER = {"@latin": "-latn", "@cyrillic": "-cyrl"}  # in gettext's sr@latin
_SAME_LANGUAGE = {"no": "nb"}
_SAME_SCRIPT = {"Hang": "Kore"}
_UNICODE_SCRIPTS = {
    "Hans": ["Han"],
    "Hant": ["Han"],
    "Jpan": ["Han", "Hira", "Kana"],
    "Kore": ["Han", "Hang"],
}


class Language(NamedTuple):
    primary: str  # such as `de`; a macrolanguage stands for its dominant member
    script: str | None  # as written in the code, or implied by its region
    likely_script: str | None
    narrowing: str  # the region and any variant, as `-br`


def normalize(code: str) -> str:
    """`en_US` and `EN-us` are both `en-us`."""
    code = code.strip().lower()
    for modifier, script in _SCRIPT_OF_MODIFIER.items():
        if code.endswith(modifier):
            primary, *rest = code.removesuffix(modifier).replace("_", "-").split("-")
            return "-".join([primary + script, *rest])
    return code.replace("_", "-").replace("@", "-")


def primary_language(code: str) -> str:
    """`de` for `de-AT`, `de_DE` or `deu_Latn`."""
    primary = normalize(code).partition("-")[0]
    return parsed(primary).primary if len(primary) == 3 else primary


@functools.lru_cache(maxsize=1_024)
def parsed(code: str) -> Language:
    """A code that is no language tag, such as a column's name, is taken as it is."""
    import langcodes

    code = normalize(code).removesuffix("-xx")  # mBART's way to name no region
    if not langcodes.tag_is_valid(code):
        primary, dash, rest = code.partition("-")
        return Language(primary, None, None, dash + rest)
    tag = langcodes.Language.get(code).prefer_macrolanguage()
    likely = _SAME_SCRIPT.get(tag.maximize().script or "", tag.maximize().script)
    narrowing = "".join(f"-{each}" for each in (tag.territory, *(tag.variants or ())) if each).lower()
    primary = _SAME_LANGUAGE.get(tag.language or "", tag.language or code)
    return Language(primary, likely if tag.script or tag.territory else None, likely, narrowing)


def is_language(code: str) -> bool:
    return parsed(code).likely_script is not None


def same_language(first: str, second: str) -> bool:
    """Whether one code equals or narrows the other: `en` fits `en-US`, and `en-GB` does not."""
    if normalize(first) == normalize(second):
        return True
    one, other = parsed(first), parsed(second)
    scripts, regions = {one.script, other.script} - {None}, {one.narrowing, other.narrowing} - {""}
    return one.primary == other.primary and len(scripts) < 2 and len(regions) < 2


def same_writing(first: str, second: str) -> bool:
    """Whether the language and the script agree, whatever the region."""
    if normalize(first) == normalize(second):
        return True
    one, other = parsed(first), parsed(second)
    return one.primary == other.primary and len({one.likely_script, other.likely_script} - {None}) < 2


def is_own_letter(character: str, lang: str) -> bool:
    """Whether it is a letter of the script that the language is written in."""
    script = parsed(lang).likely_script or "Latn"
    return any(
        regex.match(rf"\p{{Script={each}}}", character) for each in _UNICODE_SCRIPTS.get(script, [script])
    )


def plural_categories(lang: str) -> list[str]:
    """CLDR's, such as `one` and `other`."""
    from translate.lang.data import plural_tags

    return list(dict.fromkeys([*plural_tags.get(primary_language(lang), ["one"]), "other"]))


def closest_code(lang: str, codes: Iterable[str]) -> str:
    """A multilingual model's own name for a language: `de` is `de_DE` to mBART and `deu_Latn` to NLLB."""
    from langcodes.data_dicts import MACROLANGUAGES

    codes, wanted = sorted(codes), parsed(lang)
    if lang in codes:
        return lang
    same = [code for code in codes if same_writing(code, lang)]
    members = [  # as Southern Pashto is of Pashto
        code
        for code in codes
        if MACROLANGUAGES.get(parsed(code).primary) == wanted.primary
        and parsed(code).script in (None, wanted.likely_script)
    ]
    if not same and not members:
        raise UserError(f"The model does not know the language {lang!r}. It has: {', '.join(codes)}.")
    return min(
        same or members,
        key=lambda code: (parsed(code).narrowing != wanted.narrowing, bool(parsed(code).narrowing)),
    )


def check_declared(declared: str | None, expected: str | None, where: object) -> None:
    """Refuse to translate a document with a model for another language or script. Regions may differ."""
    if declared and expected and not same_writing(declared, expected):
        raise UserError(
            f"{where} declares the language {declared} where this translation has {expected}. "
            "Use a store or a model for its languages, or correct the file."
        )
