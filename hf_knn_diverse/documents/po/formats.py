"""The format flags of a PO entry, such as `c-format`, and what `msgfmt --check` asks of a translation."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

# Under a flag, every special character belongs to a directive. One that we do not know stays as it is.
_PRINTF = r"""%(?:\d+\$|\([^()]*\))?[-+ #0'I]*(?:\d+|\*(?:\d+\$)?)?(?:\.(?:\d*|\*(?:\d+\$)?))?
    (?:<PRI\w+>|[hlLqjztw]*[A-Za-z@%]|.?)"""
_BRACES = r"\{\{|\}\}|\{(?:[^{}]|\{[^{}]*\})*\}|[{}]"
_DIRECTIVES = {
    **dict.fromkeys(["c", "objc", "php", "perl", "awk", "tcl", "java-printf", "javascript", "go"], _PRINTF),
    **dict.fromkeys(
        ["python", "lua", "gcc-internal", "gfc-internal", "elisp", "object-pascal", "d"], _PRINTF
    ),
    **dict.fromkeys(["python-brace", "csharp", "c++", "rust"], _BRACES),
    **dict.fromkeys(["qt", "qt-plural", "kde", "kde-kuit", "ycp", "smalltalk"], r"%L?(?:\d\d?|n)"),
    **dict.fromkeys(["lisp", "scheme"], r"~[^A-Za-z]*.?"),
    "ruby": rf"%\{{\w+\}}|%<\w+>[-+ #0-9.]*[A-Za-z]|{_PRINTF}",
    "boost": rf"%\d+%|{_PRINTF}",
    "java": rf"{_BRACES}|'+",  # a lone apostrophe would quote all that follows
    "perl-brace": r"\{\w+\}",
    "sh": r"\$(?:\{[^{}]*\}|\w+|.?)",
}
_WITH_NUMBERED_ARGUMENTS = {"c", "objc", "php", "perl", "awk", "tcl", "java-printf", "ruby", "javascript"}
_LENIENT = {
    *_WITH_NUMBERED_ARGUMENTS,
    "python",
    "python-brace",
    "perl-brace",
    "sh",
    "csharp",
    "java",
    "qt-plural",
}
_NUMBER = re.compile(r"\d+\$")
_IN_ORDER = re.compile(r"%(?![%m({]|<(?!PRI)|\d+\$|L?\d+%?$)|~|\{[!:}]")


def formats_of(unit: Any) -> list[str]:
    flags = re.findall(r"(?<![\w-])(?:possible-)?([\w+-]+)-format\b", " ".join(unit.typecomments))
    return [name for name in flags if name in _DIRECTIVES]


def may_number_arguments(formats: Iterable[str]) -> bool:
    return _WITH_NUMBERED_ARGUMENTS.issuperset(name for name in formats if "%" in _DIRECTIVES[name])


def directives_match(source: str, text: str, formats: Iterable[str], may_omit: bool = False) -> bool:
    """Whether each argument keeps its directive. A singular that serves only n = 1 `may_omit` some."""
    for name in formats:
        wanted, found = (_arguments(each, name) for each in (source, text))
        is_lenient = (
            may_omit and name in _LENIENT and not (name == "python" and any(number for number, _ in wanted))
        )
        if not (found <= wanted if is_lenient else found == wanted):
            return False
    return True


def _arguments(text: str, name: str) -> Counter[tuple[int, str]]:
    """Each directive with the position of its argument, or 0 if it names that itself."""
    found = [
        each
        for each in re.findall(_DIRECTIVES[name], text, re.VERBOSE | re.DOTALL)
        if each not in ("%%", "''")
    ]
    in_order = [each for each in found if _IN_ORDER.match(each)]
    arguments = Counter(enumerate(in_order, 1))
    for each in (each for each in found if each not in in_order):
        number = _NUMBER.match(each, 1) if name in _WITH_NUMBERED_ARGUMENTS and not in_order else None
        arguments[(int(number[0][:-1]), _NUMBER.sub("", each)) if number else (0, each)] = 1
    return arguments
