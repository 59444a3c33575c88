"""Working on two batches at once.

Much of a step is small operations that no second core speeds up. With two batches under way, each on half
of the cores, one's Python overlaps the other's arithmetic, on the CPU or on a GPU.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

WORKERS = 2
_SETTING_THREADS = threading.Lock()


def side_by_side[Job, Result](work: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    share = max(torch.get_num_threads() // WORKERS, 1)
    with ThreadPoolExecutor(WORKERS, initializer=_set_own_threads, initargs=(share,)) as executor:
        return list(executor.map(work, jobs))


def _set_own_threads(count: int) -> None:
    """For a new thread. Torch also makes `count` the default of later ones, which a helper undoes."""
    with _SETTING_THREADS:
        restoring = threading.Thread(target=torch.set_num_threads, args=(torch.get_num_threads(),))
        torch.set_num_threads(count)
        restoring.start()
        restoring.join()
