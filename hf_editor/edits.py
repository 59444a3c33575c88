"""What each round of decoding did, as plain data."""

import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from rapidfuzz.distance import LCSseq

from hf_editor.model.rounds_editor import Step
from hf_editor.model.sequences_editor import FIRST_BYTE, FIRST_WORD


@dataclass(frozen=True)
class Round:
    before: list[str]  # subwords, with the spaces in front of them
    after: list[str]
    moves: list[tuple[int, int]]  # an index in `before`, and one in `after`
    deletions: list[int]  # indices in `before`
    insertions: list[int]  # indices in `after`

    def __str__(self) -> str:
        """One line for the result, and one for each kind of edit that happened."""
        edits = {
            "moved": [
                f"{self.before[old].strip()} ({old + 1} to {new + 1})"
                for old, new in self.moves
                if self.before[old]
            ],
            "deleted": [self.before[index].strip() for index in self.deletions if self.before[index]],
            "inserted": [self.after[index].strip() for index in self.insertions],
        }
        lines = [f"  {kind}: {' '.join(tokens)}" for kind, tokens in edits.items() if tokens]
        return "\n".join(["".join(self.after).strip(), *lines])


def spelled(ids: list[int], subword: Callable[[int], str]) -> list[str]:
    """Each token's text. A character that is spelled in bytes shows at the last of them."""
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    return [
        decode(
            bytes([token - FIRST_BYTE]) if token < FIRST_WORD else subword(token).encode(), count == len(ids)
        )
        for count, token in enumerate(ids, 1)
    ]


def describe_rounds(history: Sequence[Step], subword: Callable[[int], str]) -> list[Round]:
    """One `Round` for each step of `generate`'s history after the draft."""
    texts = pairwise(spelled(step.ids, subword) for step in history)
    return [
        Round(
            before,
            after,
            moves=_moves(step.parents),
            deletions=sorted(set(range(len(before))) - set(step.parents)),
            insertions=[new for new, old in enumerate(step.parents) if old < 0],
        )
        for (before, after), step in zip(texts, history[1:], strict=True)
    ]


def _moves(parents: list[int]) -> list[tuple[int, int]]:
    """The old tokens outside a longest run that kept its order."""
    places = [(old, new) for new, old in enumerate(parents) if old >= 0]
    order = [old for old, _ in places]
    edits = LCSseq.editops(sorted(set(order)), order)  # the paper's reposition can copy a token
    return [places[edit.dest_pos] for edit in edits if edit.tag == "insert"]
