"""Placeholders and tags: the parts of a string that a translation must carry over."""

import contextlib
import functools
import itertools
import re
from collections import Counter
from collections.abc import Sequence

from hf_knn_diverse.text import icu, links

_PRINTF = r"""
    %%
  | (?! (?<=\d) %' )                            # nor the quotation "'5%'s"
    (?! (?<=\d) %-?[A-Za-z][^\W\d_] )           # not the German "50%ig" or "50%-Anteil"
    % (?: \d+\$ | \(\w+\) )?                    # argument number or name
      [-+\#0']*+                                # flags, but no space: "50% of" is prose
      (?: \d+ | \*(?:\d+\$)? )?                 # width
      (?: \. (?: \d+ | \*(?:\d+\$)? ) )?        # precision
      (?: <PRI\w+> | (?:hh?|ll?|[Ljzt])?[diouxXeEfFgGaAcs] | [A-Za-z@] )
"""
_QT = r"%[1-9](?!\d)"
_BRACES = r"""
    \{\{ [ ]?[\w.]+[ ]? \}\}                                        # {{name}}
  | [$%]? \{ [\w.\[\]]* (?: ![rsa] )? (?: :[^{}\s]* | ,[ ]?(?:number|date|time)[^{}]* )? \}
"""
_VARIABLE = r"""
    (?<![\w$]) \$ (?: [A-Za-z_][A-Za-z0-9_]*                        # a shell's $file
  | [1-9] (?! \d | [.,]\d | [A-Za-z] | [ ]?(?i:[mb]illi|trilli|Mio|Mrd) ) )  # $1, but not a sum
"""
_PHRASE_TAG = r"\{ [\w^]{1,4} > | < [\w^]{1,4} \}"  # {1>bold<1}
_TAG = r"""
    </? (?: [A-Za-z][A-Za-z0-9_:.-]* | [0-9]+ )
    (?: \s+ [\w:.-]+ = (?: "[^"<]*" | '[^'<]*' | [^\s"'<>]+ ) )* \s* /?>
"""
_CODE_ELEMENT = "|".join(rf"<{name}\b[^<>]*>[^<\n]*</{name}>" for name in ("code", "kbd", "xliff:g"))
_VERBATIM = r"""
    `` (?!`) [^\n]{1,500}? ``                                       # code
  | & (?: [A-Za-z][A-Za-z0-9]{1,30} | \#[0-9]{1,7} | \#[xX][0-9A-Fa-f]{1,6} ) ;
  | < (?:https?|ftp):// [^\s<>]+ >
  | (?<![A-Za-z]) (?:https?|ftp):// [^\s<>"`«»\u2000-\u2bff\u3000-\uffef]* [\w/=\#] (?<![\u3000-\uffef])
  | (?<![A-Za-z0-9._+-]) [A-Za-z0-9._+-]++ @ [A-Za-z0-9-]++ (?: \.[A-Za-z0-9-]++ )+
  | \$t\( [\w.:-]+ \) | \$ [A-Z][A-Z0-9_]*+ \$                      # of i18next, and of WebExtensions
  | (?<![^\s(]) : [a-z][a-z0-9_]++ (?![:`])                         # Laravel's :count
  | \{ \\ [^{}\s]+ \} | %\#@ \w+ @                                  # a subtitle's position; Apple's plurals
"""

# Models garble these, or would spell them slowly, so they always travel as stand-ins.
VERBATIM = re.compile("|".join([_CODE_ELEMENT, _VERBATIM, links.MARKDOWN, links.REST]), re.VERBOSE)
PLACEHOLDER = re.compile(
    "|".join([VERBATIM.pattern, _PRINTF, _QT, _BRACES, _VARIABLE, _PHRASE_TAG, _TAG]), re.VERBOSE
)
_PRINTF_PLACEHOLDER = re.compile(_PRINTF, re.VERBOSE)
_AFTER_DIGIT = re.compile(r"(?<=\d)(?=%-?[A-Za-z][^\W\d_])")
_ARGUMENT_NUMBER = re.compile(r"(\d+)\$")


def placeholders_match(source: str, candidate: str) -> bool:
    """Whether both texts hold the same placeholders and tags, and printf would fill them alike.

    `%2$d ... %1$s` matches `%s ... %d`, and `%d ... %s` does not.
    """
    readings = {candidate, _AFTER_DIGIT.sub(" ", candidate)}  # "2%sten" may be meant for printf after all
    if _signature(source) in map(_signature, readings):
        return True
    # A line break inside a link hides it, and may lie elsewhere in the candidate.
    return "\n" in source and placeholders_match(" ".join(source.split()), " ".join(candidate.split()))


def masked(text: str) -> str:
    """Of the same length, with a character that is neither a letter nor a space in place of placeholders."""
    return PLACEHOLDER.sub(lambda found: "\ufffc" * len(found[0]), text)


def identity_of(placeholder: str) -> str:
    """What must stay of it: all but a link's label and an argument's number."""
    return _ARGUMENT_NUMBER.sub("", links.with_label(placeholder, ""))


@functools.lru_cache(maxsize=4)  # a source is compared with many candidates in a row
def _signature(text: str) -> tuple[Counter[str], Counter[tuple[str, tuple[str, ...]]], bool]:
    """The placeholders, the arguments that printf gives each, and whether it mixes its two styles."""
    with contextlib.suppress(icu.UnusableMessage):
        if message := icu.parse(text):  # its branches repeat them, and languages differ in their branches
            in_leaves = (each for leaf in icu.leaves(message) for each in PLACEHOLDER.findall(leaf))
            names = {re.sub(r", number(?=})", "", identity_of(each)) for each in in_leaves}
            return (
                Counter(names - {icu.number_in(text), f"{{{message.argument}}}"} | {message.kind}),
                Counter(),
                False,
            )
    placeholders = Counter(map(identity_of, PLACEHOLDER.findall(text)))
    arguments: Counter[tuple[str, tuple[str, ...]]] = Counter()
    styles = set()
    position = map(str, itertools.count(1))
    for found in _with_arguments(text):
        numbers = _ARGUMENT_NUMBER.findall(found)
        styles.add(bool(numbers))
        # Each * takes an argument before the value does, but the value's number is written first.
        taken = numbers[1:] + numbers[:1] or itertools.islice(position, found.count("*") + 1)
        arguments[_ARGUMENT_NUMBER.sub("", found), tuple(taken)] += 1
    return placeholders, arguments, len(styles) > 1


def with_arguments_in_place(sources: Sequence[str], translations: Sequence[str]) -> list[str]:
    """Translations of a string's parts, for joining. printf counts arguments over the whole string.

    So if one part reorders its arguments by numbering them, those of all parts are numbered on from there.
    """
    if any(map(_numbers_arguments, sources)) or not any(map(_numbers_arguments, translations)):
        return list(translations)
    counts = (sum(found.count("*") + 1 for found in _with_arguments(source)) for source in sources)
    return list(map(_numbered, translations, itertools.accumulate(counts, initial=0), strict=False))


def _numbered(text: str, offset: int) -> str:
    position = itertools.count(offset + 1)

    def numbered(match: re.Match[str]) -> str:
        found = match[0]
        if not _takes_an_argument(found):
            return found
        if _ARGUMENT_NUMBER.search(found):
            return _ARGUMENT_NUMBER.sub(lambda number: f"{int(number[1]) + offset}$", found)
        rest = re.sub(r"\*", lambda _: f"*{next(position)}$", found[1:])
        return f"%{next(position)}${rest}"

    return _PRINTF_PLACEHOLDER.sub(numbered, text)


def _numbers_arguments(text: str) -> bool:
    return any(map(_ARGUMENT_NUMBER.search, _with_arguments(text)))


def _with_arguments(text: str) -> list[str]:
    """printf's placeholders that take an argument by position, also those inside a tag's attributes."""
    return list(filter(_takes_an_argument, _PRINTF_PLACEHOLDER.findall(text)))


def _takes_an_argument(placeholder: str) -> bool:
    return placeholder not in ("%%", "%m") and not placeholder.startswith("%(")
