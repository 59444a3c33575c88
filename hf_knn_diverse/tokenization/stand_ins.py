"""Carrying text through a tokenizer that lacks its characters.

`<b>` travels as `[b]`, `\\watch` or an emoji as `[1]`, and `Łódź` as `Lodz`.
"""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from hf_knn_diverse.text.lengths import WIDE_LETTER
from hf_knn_diverse.text.links import label_of
from hf_knn_diverse.text.placeholders import PLACEHOLDER, VERBATIM, identity_of
from hf_knn_diverse.tokenization.characters import plain_equivalent, respelled, spans_with

NUMBERED = re.compile(r"\[\d+\]")
_REWRITTEN = re.compile(r"E|(?<!w)w*+R[wR]*")
_SHORT_WORD = re.compile(r"[A-Za-z]{3}")
_LONGEST_NAME = 12
_SHORTEST_RESPELLING = 3


def protected_pattern(special_tokens: Iterable[str]) -> re.Pattern[str]:
    """Placeholders, line breaks, and the texts that a tokenizer would take for its control tokens."""
    others = [
        each
        for each in special_tokens
        if each.strip() and not PLACEHOLDER.fullmatch(each) and not each[0].isalnum()
    ]
    return re.compile("|".join([*map(re.escape, others), PLACEHOLDER.pattern, r"\r?\n"]), PLACEHOLDER.flags)


class StandIns:
    """Reversible replacements for a source, which is the first of `texts`, and its translations.

    A text `survives` if the model can write it, and `is_lacking` if it holds the unknown token.
    The `verbatim` parts of the source get stand-ins in any case.
    """

    def __init__(
        self,
        texts: Sequence[str],
        survives: Callable[[str], bool],
        is_lacking: Callable[[str], bool],
        protected: re.Pattern[str],
        verbatim: Iterable[str] = (),
    ) -> None:
        self._texts = texts
        self._survives = survives
        self._stand_in_for: dict[str, str] = {}
        self._plain: dict[int, str] = {}
        self._pattern = protected
        for number, text in enumerate(texts):
            for found in dict.fromkeys(protected.findall(text)):
                if found not in self._stand_in_for:
                    self._protect(found, is_in_source=not number)
        for span in dict.fromkeys(verbatim):
            self._add(span, map("[{}]".format, itertools.count(1)))
        self._rewritten = {} if texts[0].isascii() else _rewritten(texts[0], survives)
        if any(map(is_lacking, set(texts[0]))):
            self._add_spans(protected.sub("\n", texts[0]), is_lacking)
        if self._stand_in_for:  # the source's own [1] is then required too, since any other is refused
            spans = [span for span in self._stand_in_for if not protected.fullmatch(span)]
            parts = filter(None, [protected.pattern, _any_of(spans), NUMBERED.pattern])
            self._pattern = re.compile("|".join(parts), protected.flags)

    def hide(self, text: str) -> str:
        if self._stand_in_for:
            text = self._pattern.sub(lambda match: self._stand_in_for.get(match[0], match[0]), text)
        return text.translate(self._plain) if self._plain else text

    def restore(self, text: str) -> str:
        if "[br" in text and "[br" not in self._texts[0]:  # from a stored pair of several lines
            text = re.sub(
                r"\s*\[br\d*\]\s*", lambda found: found[0] if "\n" in self._texts[0] else " ", text
            ).strip()
        if self._rewritten:
            text = re.sub(_any_of(self._rewritten), lambda match: self._rewritten[match[0]], text)
        if not self._stand_in_for:
            return text
        original = {stand_in: span for span, stand_in in reversed(self._stand_in_for.items())}
        as_nouns = {_capitalized(stand_in): _capitalized(span) for stand_in, span in original.items()}
        original = as_nouns | original
        return re.sub(_any_of(original), lambda match: original[match[0]], text)

    def required(self, source: str) -> list[str]:
        """What a translation must hold, as the model writes it. A common word may be translated instead."""
        hidden = (self._stand_in_for.get(found, found) for found in self._pattern.findall(source))
        return [each for each in hidden if not each[0].islower()]

    def _protect(self, found: str, is_in_source: bool) -> None:
        if not is_in_source and label_of(found):  # the source's link, with its label translated
            for span, stand_in in self._stand_in_for.items():
                if identity_of(span) == identity_of(found):
                    self._stand_in_for[found] = stand_in
                    return
        if "\n" in found:
            name = "br"
        elif VERBATIM.fullmatch(found):
            name = _name_of(found)
        elif not self._survives(found):
            name = re.sub(r"[^/A-Za-z0-9]", "", re.sub(r"^<(?=.*}$)", "/", found))[:_LONGEST_NAME]
        else:
            return
        if not self._survives(f"[{name}]"):  # Moses puts spaces around a slash
            name = name.replace("/", "")
        self._add(found, (f"[{name or 'x'}{suffix}]" for suffix in itertools.chain([""], itertools.count(2))))

    def _add_spans(self, prose: str, is_lacking: Callable[[str], bool]) -> None:
        lacking = set(filter(is_lacking, {*prose, *unicodedata.normalize("NFC", prose)}))
        equivalents = {character: plain_equivalent(character) for character in lacking}
        self._plain = {
            ord(character): plain
            for character, plain in equivalents.items()
            if plain is not None and not is_lacking(plain)
        }
        lacking -= set(map(chr, self._plain))
        spans = [
            span
            for span in dict.fromkeys(spans_with(lacking, prose))
            if not lacking.isdisjoint(span) and is_lacking(span.translate(self._plain))
        ]
        numbers = map("[{}]".format, itertools.count(1))
        for span in spans:
            word = respelled(span, lacking)
            if self._can_stand_in(word):
                self._stand_in_for[span] = word
            else:
                self._add(span, numbers)

    def _can_stand_in(self, word: str) -> bool:
        if not word.isalpha() or len(word) < _SHORTEST_RESPELLING or word in self._texts[0]:
            return False
        clashes = any(word in other or other in word for other in self._stand_in_for.values())
        return not clashes and self._survives(word)

    def _add(self, span: str, choices: Iterable[str]) -> None:
        taken = "\n".join([*self._texts, *self._stand_in_for.values()])
        stand_in = next(choice for choice in choices if choice not in taken)
        if self._survives(stand_in):
            self._stand_in_for[span] = stand_in


def _name_of(verbatim: str) -> str:
    """Its last word, which often tells a model what kind of thing it is."""
    words = re.findall("[A-Za-z][A-Za-z0-9]+", identity_of(verbatim).partition("</")[0])
    return "URL" if "://" in verbatim else "".join(words[-1:])[:_LONGEST_NAME]


def _rewritten(source: str, survives: Callable[[str], bool]) -> dict[str, str]:
    """The parts of a source that a tokenizer respells by NFKC, as `…` and `m²`, by their new spelling."""
    spans = [source[slice(*found.span())] for found in _REWRITTEN.finditer("".join(map(_kind, source)))]
    spellings = {unicodedata.normalize("NFKC", span): span for span in spans if not survives(span)}
    return {plain: span for plain, span in spellings.items() if plain.strip() and plain not in source}


def _kind(character: str) -> str:
    """E is an ellipsis; R, another character that NFKC respells; w, a part of a word; and p, the rest."""
    form = unicodedata.decomposition(character)
    if form.startswith("<") and not form.startswith(("<wide>", "<narrow>")):  # those belong to their script
        return "E" if character == "…" else "R"
    return "w" if character.isalnum() and not WIDE_LETTER.match(character) else "p"


def _any_of(texts: Iterable[str]) -> str:
    """A pattern. A short word counts only on its own, since it turns up inside others."""
    longest_first = sorted(texts, key=len, reverse=True)
    return "|".join(
        rf"\b{text}\b" if _SHORT_WORD.fullmatch(text) else re.escape(text) for text in longest_first
    )


def _capitalized(text: str) -> str:
    return text[0].upper() + text[1:]
