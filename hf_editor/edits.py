"""What each round of decoding did, as plain data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise

from hf_editor.generation_editor import Step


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
            "moved": [f"{self.before[old].strip()} ({old + 1} to {new + 1})" for old, new in self.moves],
            "deleted": [self.before[index].strip() for index in self.deletions],
            "inserted": [self.after[index].strip() for index in self.insertions],
        }
        lines = [f"  {kind}: {' '.join(tokens)}" for kind, tokens in edits.items() if tokens]
        return "\n".join(["".join(self.after).strip(), *lines])


def describe_rounds(history: Sequence[Step], spell: Callable[[list[int]], list[str]]) -> list[Round]:
    """One `Round` for each step of `generate`'s history after the draft."""
    rounds = []
    for before, after in pairwise(history):
        old_places = list(range(len(before.ids)))
        blocks = SequenceMatcher(None, old_places, after.parents, autojunk=False).get_matching_blocks()
        in_order = {block.b + offset for block in blocks for offset in range(block.size)}
        rounds.append(
            Round(
                before=spell(before.ids),
                after=spell(after.ids),
                moves=[
                    (old, new) for new, old in enumerate(after.parents) if old >= 0 and new not in in_order
                ],
                deletions=sorted(set(old_places) - set(after.parents)),
                insertions=[new for new, old in enumerate(after.parents) if old < 0],
            )
        )
    return rounds
