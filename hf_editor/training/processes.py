"""The processes of `accelerate launch`: their device, and what the main one hands to the others."""

import atexit
import gc
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, InitProcessGroupKwargs, PartialState
from accelerate.tracking import get_available_trackers
from accelerate.utils import broadcast_object_list, gather_object

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.models.loading import choose_device

PATIENCE = timedelta(days=1)  # while the main process prepares the corpus; NCCL's own is 10 minutes
BYTES_PER_MESSAGE = 2**26


def join(device: str | None, log_with: Sequence[str], logs: Path) -> tuple[Accelerator, torch.device]:
    """Connect to the other processes, if there are any. Returns this one's device too."""
    if missing := set(log_with) - set(map(str, get_available_trackers())):
        raise UserError(
            f"The tracker {missing.pop()!r} is unknown or not installed. Try: pip install tensorboard"
        )
    if device and device.startswith("mps"):
        raise UserError("Training needs the CTC loss, which MPS lacks. Use --device cpu.")
    chosen = choose_device(device) if device else None
    accelerator = Accelerator(
        device_placement=False,
        cpu=chosen.type == "cpu" if chosen else torch.backends.mps.is_available(),
        log_with=list(log_with) or None,
        project_dir=logs,
        kwargs_handlers=[InitProcessGroupKwargs(backend=None, timeout=PATIENCE)],
    )
    if accelerator.num_processes == 1:
        return accelerator, chosen or accelerator.device
    atexit.register(_leave_process_group)
    return accelerator, accelerator.device


def on_main[T](work: Callable[[], T]) -> T:
    """Run in the main process, and hand its result to all."""
    results: list[Any] = [work() if PartialState().is_main_process else None]
    return broadcast_object_list(results)[0]


@contextmanager
def on_every_machine(folder: Path) -> Iterator[Path]:
    """The main process's folder or, on another machine, one copy for all of that machine's processes."""
    state = PartialState()
    machine = state.process_index - state.local_process_index  # the number of its first process
    with tempfile.TemporaryDirectory() as own:
        copies = gather_object([own])
        if any(gather_object([machine])):
            for name, size in on_main(
                lambda: [(path.name, path.stat().st_size) for path in folder.iterdir()]
            ):
                for start in range(0, size, BYTES_PER_MESSAGE):
                    part = on_main(
                        partial(np.fromfile, folder / name, np.uint8, BYTES_PER_MESSAGE, offset=start)
                    )
                    if machine and state.is_local_main_process:
                        with Path(own, name).open("ab") as file:
                            part.tofile(file)
            state.wait_for_everyone()
        yield Path(copies[machine]) if machine else folder


def _leave_process_group() -> None:
    """Joins the backend's threads. One that still frees a tensor while Python exits aborts the process."""
    if torch.distributed.is_initialized():
        gc.collect()  # the parallel model refers to the group
        torch.distributed.destroy_process_group()
