"""Comparing language codes."""

from hf_knn_diverse.errors import UserError


def normalize(code: str) -> str:
    """`en_US` and `EN-us` are both `en-us`."""
    return code.strip().lower().replace("_", "-").replace("@", "-")


def primary_language(code: str) -> str:
    """`de` for `de-AT`, `de_DE` or `deu_Latn`."""
    code = normalize(code).partition("-")[0]
    if len(code) != 3:
        return code
    import langcodes

    return langcodes.standardize_tag(code, macro=True) if langcodes.tag_is_valid(code) else code


def same_language(first: str, second: str) -> bool:
    """Whether one code equals or narrows the other: `en` fits `en-US`, and `en-GB` does not."""
    first, second = normalize(first) + "-", normalize(second) + "-"
    return first.startswith(second) or second.startswith(first)


def check_declared(declared: str | None, expected: str | None, where: object) -> None:
    """Refuse to translate a document with a model for another language. Regions may differ."""
    if declared and expected and primary_language(declared) != primary_language(expected):
        raise UserError(
            f"{where} declares the language {declared} where this translation has {expected}. "
            "Use a store or a model for its languages, or correct the file."
        )
