"""What the child processes of test_processes.py do."""

import errno
import os
import resource
import signal
import sys
from itertools import count

from hf_knn_diverse import Datastore
from hf_knn_diverse.datastore.building import extracting
from tests.datastore.helpers import SMALL_INDEX, add, build, model_and_tokenizer, random_pairs

STORED = random_pairs(40)
CORRECTIONS = [(STORED[0][0], "die Datei"), ("the cat", "die Katze")]
DISK_FULL = 28


def correct(path):
    add(Datastore(path), CORRECTIONS, replace=True)


def build_in_small_shards(path, pairs=STORED[:20]):
    extracting.SHARD_TEXT_BYTES = 200
    return build(path, pairs, index=SMALL_INDEX, overwrite=True)


def add_one_by_one(path, pairs):
    store = Datastore(path)
    for pair in pairs:
        add(store, [pair])


def remove_one_by_one(path, pairs):
    store = Datastore(path)
    for pair in pairs:
        store.remove([pair])


def fail_at(step, failure, action, path):
    """Count the moments before and after each file is put in place, and fail at one of them."""
    steps, fsync = count(), os.fsync

    def failing_fsync(descriptor):
        if next(steps) == step:
            if failure == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    os.fsync = failing_fsync
    _exit_if_full(action, path)


def with_file_size_limit(limit, action, path):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    _exit_if_full(action, path)


def _exit_if_full(action, path):
    try:
        action(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EFBIG):
            raise
        sys.exit(DISK_FULL)


def upgrade(path):
    extracting.SHARD_TEXT_BYTES = 40
    Datastore(path).upgrade(*model_and_tokenizer())
