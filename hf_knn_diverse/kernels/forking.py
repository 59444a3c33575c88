"""Keeping a forked child alive. OpenMP's threads do not survive a fork, and the child would wait for them."""

import functools
import os
import sys

import torch


@functools.cache
def survive_forks() -> None:
    """From now on, a forked child computes on one thread, as the workers of torch's `DataLoader` do."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_use_one_thread)


def _use_one_thread() -> None:
    torch.set_num_threads(1)
    if faiss := sys.modules.get("faiss"):
        faiss.omp_set_num_threads(1)
