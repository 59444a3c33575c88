"""Keeps a search from dropping, inventing or breaking a placeholder or a stand-in.

Each beam carries a state: what it still owes, and the placeholder that it is in the middle of.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hf_knn_diverse.corpus import PLACEHOLDER
from hf_knn_diverse.decoding.beams import Beams, Options
from hf_knn_diverse.models.kernels import with_rows
from hf_knn_diverse.models.pieces import Pieces
from hf_knn_diverse.models.stand_ins import NUMBERED

OPENERS = "%{<[$"
_POSITIONAL = re.compile(r"%(?![%m({])(?!\d+(\$|$))")  # printf fills these in order
_UNFINISHED = re.compile(r"%(?!-)[-+#\d.*$]+")  # may yet become a placeholder; "50%-Anteil" must pass
_LATE_COST = 3.0  # nats, for adding an owed placeholder where the model wanted to end
_EARLY_END_COST = 20.0  # nats, on all options of a beam that wants to end in debt, so that others replace it
_LIKELY = np.log(0.3)
_BROKEN = -1


@dataclass(frozen=True)
class Debt:
    ways: tuple[tuple[str, ...], ...]  # the placeholders still owed, in each spelling that remains open
    openers: str  # characters that start a placeholder
    literal: str  # those that may also stand for themselves
    partial: str = ""

    @classmethod
    def of(cls, source: str, placeholders: Sequence[str]) -> "Debt":
        prose = source
        for placeholder in sorted(set(placeholders), key=len, reverse=True):
            prose = prose.replace(placeholder, " ")
        literal = {character for character in OPENERS if character in prose}
        literal.update(found[0] for found in placeholders if found[0].isalpha())  # a respelled name
        if any(character.isdigit() for character in prose):
            literal.add("%")  # "5 percent"
        ways = [tuple(placeholders)]
        positional = [found for found in placeholders if _POSITIONAL.match(found)]
        if len(positional) > 1 and "*" not in "".join(positional):
            numbered = (f"%{number}${found[1:]}" for number, found in enumerate(positional, 1))
            ways.append((*numbered, *(found for found in placeholders if found not in positional)))
        openers = "%{<" + "".join(found[0] for found in placeholders)
        return cls(tuple(ways), "".join(sorted(set(openers))), "".join(sorted(literal)))

    @property
    def size(self) -> int:
        """In characters, and so at most that many tokens."""
        return max(sum(map(len, way)) for way in self.ways)

    @property
    def next_text(self) -> str:
        """Text that would bring the beam closer to paying."""
        owed = [found for way in self.ways for found in _may_come_next(way)]
        rests = (found.removeprefix(self.partial) for found in owed if found.startswith(self.partial))
        return next(itertools.chain(rests, owed), "")

    @property
    def is_watchful(self) -> bool:
        """Whether a token without any of the `OPENERS` may change the debt."""
        return bool(self.partial) or any(found[0] not in OPENERS for found in self.ways[0])

    def after(self, character: str) -> "Debt | None":
        """The debt after one more character, or None if that breaks the string."""
        if not self.partial and character not in self.openers:
            return self
        text = self.partial + character
        paid = tuple(_without(way, text) for way in self.ways if text in _may_come_next(way))
        if paid:
            return replace(self, ways=paid, partial="")
        if any(found.startswith(text) for way in self.ways for found in _may_come_next(way)):
            return replace(self, partial=text)
        if text[0] not in self.literal or PLACEHOLDER.match(text) or NUMBERED.match(text):
            return None
        if NUMBERED.match(text + "]") or _UNFINISHED.fullmatch(text):
            return replace(self, partial=text)
        return replace(self, partial="").after(character) if self.partial else replace(self, partial=text)


NO_DEBT = Debt(ways=((),), openers="", literal="")  # allows anything


def _may_come_next(owed: tuple[str, ...]) -> list[str]:
    in_order = [found for found in owed if _POSITIONAL.match(found)]
    return [found for found in owed if found not in in_order or found == in_order[0]]


def _without(owed: tuple[str, ...], found: str) -> tuple[str, ...]:
    index = owed.index(found)
    return owed[:index] + owed[index + 1 :]


class PlaceholderConstraint:
    """Numbers the debts of one batch as it meets them. Sentence i starts in state i."""

    def __init__(
        self, debts: Sequence[Debt], limits: np.ndarray, pieces: Pieces, end_ids: Sequence[int]
    ) -> None:
        self._limits = limits  # (sentences, 1), in new tokens
        self._pieces = pieces
        self._end_ids = np.array(end_ids)
        self._debts: list[Debt] = []
        self._state_of: dict[Debt, int] = {}
        self._facts = np.empty((0, 3), np.int64)  # per state: is watchful, size, needed token
        self._transitions: dict[tuple[int, int], int] = {}
        for debt in debts:
            self._add(debt)

    def needed_tokens(self, states: np.ndarray) -> np.ndarray:
        """A token for each state that must be among its options, so that no beam is ever stuck."""
        return self._facts[states, 2]

    def restrict(self, options: Options, beams: Beams) -> Options:
        watchful, size, needed = np.moveaxis(self._facts[options.states[..., :1]], -1, 0)
        valid = np.isfinite(options.scores)
        ends = (options.tokens[..., None] == self._end_ids).any(3)
        early_ends = ends & (size > 0)
        ending = np.where(early_ends, options.scores, -np.inf).max(2, keepdims=True)
        late = np.maximum(options.scores, ending - _LATE_COST)
        scores = np.where(valid & (options.tokens == needed), late, options.scores)
        scores -= np.where(ending > _LIKELY, _EARLY_END_COST, 0)

        changing = valid & ~ends & ((watchful > 0) | self._pieces.hold_an_opener(options.tokens))
        moves = zip(options.states[changing].tolist(), options.tokens[changing].tolist(), strict=True)
        states = options.states.copy()
        states[changing] = [self._after(move) for move in moves]
        must_pay = (size > 0) & (size >= (self._limits[beams.sentences] - beams.lengths)[..., None] - 1)
        scores[early_ends | (states == _BROKEN) | must_pay & (options.tokens != needed)] = -np.inf
        return replace(options, scores=scores, states=states.clip(min=0))

    def states_along(self, state: int, tokens: list[int]) -> list[int]:
        """`state`, and the state after each of the tokens until one breaks the string."""
        states = itertools.accumulate(
            tokens, lambda before, token: self._after((before, token)), initial=state
        )
        return list(itertools.takewhile(lambda each: each != _BROKEN, states))

    def _after(self, move: tuple[int, int]) -> int:
        if move not in self._transitions:
            debt: Debt | None = self._debts[move[0]]
            for character in self._pieces.text(move[1]):
                debt = debt and debt.after(character)
            if debt and debt not in self._state_of:
                self._add(debt)
            self._transitions[move] = self._state_of[debt] if debt else _BROKEN
        return self._transitions[move]

    def _add(self, debt: Debt) -> None:
        self._state_of[debt] = len(self._debts)
        self._debts.append(debt)
        needed = self._pieces.spelling(debt.next_text) if debt.next_text else self._end_ids[0]
        self._facts = with_rows(self._facts, len(self._debts))
        self._facts[self._state_of[debt]] = debt.is_watchful, debt.size, needed
