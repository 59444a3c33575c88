"""Splitting work across the processes of `accelerate launch`. Without it, everything runs in this one.

The main process alone reads and writes, and the others only compute, so they need no shared disk:

    with workers(function) as map_in_order:
        if is_main_process():
            for result in map_in_order(items): ...
"""

import os
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any

_PATIENCE = timedelta(days=7)  # workers wait while the main process reads input or trains an index


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))


def is_main_process() -> bool:
    return process_count() == 1 or _state().is_main_process


def process_device() -> str | None:
    """The device that the launcher gave this process, or None without a launcher."""
    return None if process_count() == 1 else str(_state().device)


@contextmanager
def workers[Item, Result](
    function: Callable[[Item], Result],
) -> Iterator[Callable[[Iterable[Item]], Iterator[Result]]]:
    """Give the main process a lazy `map` of `function`. The others serve it until it leaves the block.

    Every process must enter the block. Items and results must be picklable.
    """
    if process_count() == 1:
        yield partial(map, function)
        return
    is_main = is_main_process()
    team = _Team(function)
    if not is_main:
        team.serve()
        team.close()
    try:
        yield team.map
    finally:
        if is_main and not team.in_round:
            team.dismiss()
            team.close()


class _Team[Item, Result]:
    """In each round, the main process deals every process a hand of one item or none."""

    def __init__(self, function: Callable[[Item], Result]) -> None:
        import torch.distributed

        self.function = function
        self.backend = torch.distributed
        self.group: Any = self.backend.new_group(backend="gloo", timeout=_PATIENCE)  # no detour via the GPU
        self.in_round = False

    def map(self, items: Iterable[Item]) -> Iterator[Result]:
        items = iter(items)
        while any(hands := [list(islice(items, 1)) for _ in range(process_count())]):
            outcomes: list[Any] = [None] * len(hands)
            self.in_round = True
            self.backend.gather_object(self._play(self._deal(hands)), outcomes, group=self.group)
            self.in_round = False
            for outcome in outcomes:
                if isinstance(outcome, Exception):
                    raise outcome
                yield from outcome

    def serve(self) -> None:
        while (hand := self._deal(None)) is not None:
            self.backend.gather_object(self._play(hand), group=self.group)

    def dismiss(self) -> None:
        self._deal([None] * process_count())

    def close(self) -> None:
        """Joins Gloo's threads. One that still frees a tensor while Python exits aborts the process."""
        self.backend.barrier(self.group)
        self.backend.destroy_process_group(self.group)
        del self.group

    def _deal(self, hands: list[Any] | None) -> Any:
        received: list[Any] = [None]
        self.backend.scatter_object_list(received, hands, group=self.group)
        return received[0]

    def _play(self, hand: list[Item]) -> list[Result] | Exception:
        try:
            return [self.function(item) for item in hand]
        except Exception as error:
            error.add_note(traceback.format_exc())  # pickling drops the traceback itself
            return error


def _state() -> Any:
    import torch
    from accelerate import PartialState
    from accelerate.utils import parse_flag_from_env

    # Unless told to use CPUs, accelerate leaves processes without a GPU unconnected.
    return PartialState(cpu=parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.accelerator.is_available())
