"""Searching two batches at once on a CPU.

Much of a step is small operations that no second core speeds up. With two batches under way, each on half
of the cores, one's Python overlaps the other's arithmetic.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Job = TypeVar("Job")
Result = TypeVar("Result")
WORKERS = 2


def side_by_side(work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    threads = torch.get_num_threads()

    def take_a_share() -> None:
        torch.get_num_threads()  # a thread's first call sets it up, which would undo the next line
        torch.set_num_threads(threads // WORKERS)

    try:
        with ThreadPoolExecutor(WORKERS, initializer=take_a_share) as executor:
            return list(executor.map(work, jobs))
    finally:
        torch.set_num_threads(threads)  # the last number that was set is what new threads start with
