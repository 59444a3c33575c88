"""Run by test_processes.py under `accelerate launch`."""

import os
import sys

import pytest

from hf_knn_diverse import UserError
from hf_knn_diverse.distributed import is_main_process, workers
from tests.datastore.children import STORED, build_in_small_shards


def square_and_rank(number):
    if number < 0:
        raise UserError("negative")
    return number**2, int(os.environ["RANK"])


with workers(square_and_rank) as map_in_order:
    if is_main_process():
        assert list(map_in_order(range(5))) == [(0, 0), (1, 1), (4, 0), (9, 1), (16, 0)]
        assert list(map_in_order([])) == []
        with pytest.raises(UserError, match="negative"):
            list(map_in_order([1, -1]))

assert build_in_small_shards(sys.argv[1], STORED if is_main_process() else []).pairs() == STORED
