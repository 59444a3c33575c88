"""Keeps a search from dropping, inventing or breaking a placeholder or a stand-in.

Each beam carries a state: the placeholders that are still pending, and the one that it is in the middle of.
"""

import functools
import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hf_knn_diverse.kernels.compiling import with_rows
from hf_knn_diverse.search.beams import Beams, Options
from hf_knn_diverse.text.placeholders import PLACEHOLDER
from hf_knn_diverse.tokenization.sentence import Sentence
from hf_knn_diverse.tokenization.stand_ins import NUMBERED
from hf_knn_diverse.tokenization.token_texts import TokenTexts

OPENERS = "%{<[$"
_POSITIONAL = re.compile(r"%(?![%m({])(?!\d+(\$|$))")  # printf fills these in order
_UNFINISHED = re.compile(r"%(?!-)[-+#'\d.*$]+")  # may yet become a placeholder; "50%-Anteil" must pass
_SUM = re.compile(r"\$\d")  # may yet become $12
_LATE_COST = 3.0  # nats, for adding a pending placeholder where the model wanted to end
_EARLY_END_COST = (
    20.0  # nats, on all options of a beam that wants to end too early, so that others replace it
)
_LIKELY = np.log(0.3)
_BROKEN = -1


@dataclass(frozen=True)
class PendingPlaceholders:
    ways: tuple[tuple[str, ...], ...]  # the placeholders, in each spelling that remains open
    openers: str  # characters that start a placeholder
    literal: str  # those that may also stand for themselves
    partial: str = ""

    @classmethod
    def of(cls, source: str, placeholders: Sequence[str], may_number: bool = True) -> "PendingPlaceholders":
        prose = source
        for placeholder in sorted(set(placeholders), key=len, reverse=True):
            prose = prose.replace(placeholder, " ")
        literal = {character for character in OPENERS if character in prose}
        literal.update(found[0] for found in placeholders if found[0].isalpha())  # a respelled name
        if any(character.isdigit() for character in prose):
            literal.update("%$")  # "5 percent", "5 dollars"
        ways = [tuple(placeholders)]
        positional = [found for found in placeholders if _POSITIONAL.match(found)]
        if may_number and len(positional) > 1 and "*" not in "".join(positional):
            numbered = (f"%{number}${found[1:]}" for number, found in enumerate(positional, 1))
            ways.append((*numbered, *(found for found in placeholders if found not in positional)))
        openers = "%{<" + "".join(found[0] for found in placeholders)
        return cls(tuple(ways), "".join(sorted(set(openers))), "".join(sorted(literal)))

    @property
    def remaining_texts(self) -> list[str]:
        """Texts that write all pending placeholders. The first ends the one under way."""
        for way in self.ways:
            for found in _may_come_next(way):
                if found.startswith(self.partial):
                    return [found.removeprefix(self.partial), *_without(way, found)]
        return list(self.ways[0])

    @property
    def is_watchful(self) -> bool:
        """Whether a token without any of the `OPENERS` may change the state."""
        return bool(self.partial) or any(found[0] not in OPENERS for found in self.ways[0])

    def after(self, character: str) -> "PendingPlaceholders | None":
        """The state after one more character, or None if that breaks the string."""
        if not self.partial and character not in self.openers:
            return self
        text = self.partial + character
        written = tuple(_without(way, text) for way in self.ways if text in _may_come_next(way))
        if written:
            return replace(self, ways=written, partial="")
        if any(found.startswith(text) for way in self.ways for found in _may_come_next(way)):
            return replace(self, partial=text)
        is_complete = PLACEHOLDER.match(text) and not _SUM.fullmatch(text)
        if text[0] not in self.literal or is_complete or NUMBERED.match(text):
            return None
        if NUMBERED.match(text + "]") or _UNFINISHED.fullmatch(text):
            return replace(self, partial=text)
        return replace(self, partial="").after(character) if self.partial else replace(self, partial=text)


UNCONSTRAINED = PendingPlaceholders(ways=((),), openers="", literal="")  # allows anything


@functools.lru_cache(maxsize=4_096)
def _may_come_next(remaining: tuple[str, ...]) -> list[str]:
    first = next(filter(_POSITIONAL.match, remaining), None)
    return [found for found in remaining if found == first or not _POSITIONAL.match(found)]


def _without(remaining: tuple[str, ...], found: str) -> tuple[str, ...]:
    index = remaining.index(found)
    return remaining[:index] + remaining[index + 1 :]


class PlaceholderConstraint:
    """A `Constraint` that numbers the states of one batch as it meets them."""

    def __init__(
        self,
        sentences: Sequence[Sentence],
        token_texts: TokenTexts,
        end_ids: Sequence[int],
        may_number: bool = True,
    ) -> None:
        self._limits = np.array([[sentence.most_new_tokens] for sentence in sentences])
        self._token_texts = token_texts
        self._end_ids = np.array(end_ids)
        self._pendings: list[PendingPlaceholders] = []
        self._state_of: dict[PendingPlaceholders, int] = {}
        self._facts = np.empty(
            (0, 3), np.int64
        )  # per state: is watchful, tokens still needed, the first of them
        self._transitions: dict[tuple[int, int], int] = {}
        for each in sentences:
            self._add(
                UNCONSTRAINED
                if each.required is None
                else PendingPlaceholders.of(each.text, each.required, may_number)
            )

    def needed_tokens(self, states: np.ndarray) -> np.ndarray:
        return self._facts[states, 2]

    def restrict(self, options: Options, beams: Beams) -> Options:
        watchful, size, needed = np.moveaxis(self._facts[options.states[..., :1]], -1, 0)
        valid = np.isfinite(options.scores)
        ends = np.isin(options.tokens, self._end_ids)
        early_ends = ends & (size > 0)
        ending = np.where(early_ends, options.scores, -np.inf).max(2, keepdims=True)
        late = np.maximum(options.scores, ending - _LATE_COST)
        scores = np.where(valid & (options.tokens == needed), late, options.scores)
        scores -= np.where(ending > _LIKELY, _EARLY_END_COST, 0)

        changing = valid & ~ends & ((watchful > 0) | self._token_texts.hold_an_opener(options.tokens))
        moves = zip(options.states[changing].tolist(), options.tokens[changing].tolist(), strict=True)
        states = options.states.copy()
        states[changing] = [self._after(move) for move in moves]
        # An option must leave room for the tokens that are still needed after it, and for EOS.
        room = (self._limits[beams.sentences] - beams.lengths)[..., None] - 2
        lacks_room = (size > 0) & (self._facts[states, 1] > room) & (options.tokens != needed)
        scores[early_ends | (states == _BROKEN) | lacks_room] = -np.inf
        return replace(options, scores=scores, states=states.clip(min=0))

    def states_along(self, state: int, tokens: list[int]) -> list[int]:
        states = itertools.accumulate(
            tokens, lambda before, token: self._after((before, token)), initial=state
        )
        return list(itertools.takewhile(lambda each: each != _BROKEN, states))

    def _after(self, move: tuple[int, int]) -> int:
        if move not in self._transitions:
            pending: PendingPlaceholders | None = self._pendings[move[0]]
            for character in self._token_texts.text(move[1]):
                pending = pending and pending.after(character)
            if pending and pending not in self._state_of:
                self._add(pending)
            self._transitions[move] = self._state_of[pending] if pending else _BROKEN
        return self._transitions[move]

    def _add(self, pending: PendingPlaceholders) -> None:
        self._state_of[pending] = len(self._pendings)
        self._pendings.append(pending)
        needed = [token for text in pending.remaining_texts for token in self._token_texts.spelling(text)]
        self._facts = with_rows(self._facts, len(self._pendings))
        self._facts[self._state_of[pending]] = (
            pending.is_watchful,
            len(needed),
            [*needed, self._end_ids[0]][0],
        )
