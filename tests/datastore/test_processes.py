import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
import torch

from hf_knn_diverse import Datastore
from hf_knn_diverse.datastore.files.folder import read_checked
from tests.datastore import children
from tests.datastore.children import CORRECTIONS, DISK_FULL, STORED
from tests.datastore.helpers import add, assert_holds, build, files_of, random_pairs, stored_keys
from tests.tiny import PAIRS

ROOT = Path(__file__).parents[2]
EXIT_CODES = {"kill": -signal.SIGKILL, "full disk": DISK_FULL}


@pytest.fixture
def start(monkeypatch):
    """Children fork from a server that has done the slow imports."""
    monkeypatch.chdir(ROOT)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.datastore.children", "transformers.models.t5.modeling_t5"])

    def start(function, *arguments):
        process = context.Process(target=function, args=arguments, daemon=True)
        process.start()
        return process

    return start


def exit_code(process):
    process.join(120)
    return process.exitcode


@pytest.mark.parametrize("failure", EXIT_CODES)
def test_a_failure_at_any_step_of_an_update_leaves_the_old_store_or_the_new(
    original, tmp_path, start, failure
):
    corrected, outcomes = STORED[1:] + CORRECTIONS, []
    for step in count():
        path = shutil.copytree(original.path, tmp_path / str(step))
        code = exit_code(start(children.fail_at, step, failure, children.correct, path))
        if code == 0:
            break
        assert code == EXIT_CODES[failure]
        store = Datastore(path)
        store.verify()
        outcomes.append([STORED, corrected].index(store.pairs()))
        children.correct(path)
        assert_holds(Datastore(path), corrected)
    assert outcomes == [0] * (step - 1) + [1]


def test_a_write_that_is_cut_short_changes_nothing(store, start):
    before = files_of(store.path)
    assert exit_code(start(children.with_file_size_limit, 2_000, children.correct, store.path)) == DISK_FULL
    assert files_of(store.path) == before


@pytest.mark.parametrize("step", [0, 3, 5])
def test_a_killed_build_leaves_no_store_and_resumes(tmp_path, start, small_shards, step):
    path = tmp_path / "store"
    assert exit_code(start(children.fail_at, step, "kill", children.build_in_small_shards, path)) < 0
    assert not path.exists()
    finished = {file.name: file.stat().st_mtime_ns for file in tmp_path.glob("*/shard-*")}
    assert bool(finished) == bool(step)
    assert_holds(build(path, STORED[:20]), STORED[:20])
    assert finished == {name: (path / name).stat().st_mtime_ns for name in finished}


def test_a_killed_overwrite_keeps_the_old_store(store, start):
    assert exit_code(start(children.fail_at, 5, "kill", children.build_in_small_shards, store.path)) < 0
    store.verify()
    assert Datastore(store.path).pairs() == STORED


def test_writers_take_turns_while_readers_keep_working(store, start):
    keys, first, second = stored_keys(store), random_pairs(8, seed=1), random_pairs(8, seed=2)
    writers = [
        start(children.add_one_by_one, store.path, first),
        start(children.add_one_by_one, store.path, second),
        start(children.remove_one_by_one, store.path, STORED[:20]),
    ]
    while any(writer.is_alive() for writer in writers):
        reader = Datastore(store.path)
        assert set(STORED[20:]) <= set(reader.pairs())
        assert reader.search(keys[-1:], 1).distances == 0
    assert list(map(exit_code, writers)) == [0, 0, 0]
    assert sorted(Datastore(store.path).pairs()) == sorted(STORED[20:] + first + second)
    # This one was opened before the writes, and has not searched yet.
    assert store.pairs() == STORED
    assert torch.equal(store.search(keys, 1).distances, torch.zeros(len(keys), 1))


def test_a_reader_starts_again_if_its_files_vanish_while_it_opens_them(store):
    def read_during_a_write(manifest):
        add(store, CORRECTIONS, replace=True)
        for file in manifest.files:
            (store.path / file.name).stat()
        return manifest

    assert read_checked(store.path, read_during_a_write).pair_count == 41


def test_two_launched_processes_build_what_one_does(original, tmp_path, free_port):
    launch = (
        f"--multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port {free_port}".split()
    )
    subprocess.run(
        [
            sys.executable,
            "-m",
            "accelerate.commands.launch",
            *launch,
            "-m",
            "tests.datastore.launched",
            tmp_path,
        ],
        env=os.environ | {"ACCELERATE_USE_CPU": "true", "CUDA_VISIBLE_DEVICES": ""},
        cwd=ROOT,
        check=True,
        timeout=300,
    )
    store = Datastore(tmp_path)
    assert_holds(store, original.pairs())
    assert [shard.pairs for shard in store.manifest.shards] == [s.pairs for s in original.manifest.shards]


def test_a_kill_at_any_step_of_an_upgrade_leaves_a_whole_store(tmp_path, start, monkeypatch):
    monkeypatch.setattr("hf_knn_diverse.datastore.building.extracting.SHARD_TEXT_BYTES", 40)
    were_old = []
    for step in count():
        path = shutil.copytree(Path(__file__).with_name("store-v1"), tmp_path / str(step))
        code = exit_code(start(children.fail_at, step, "kill", children.upgrade, path))
        if code == 0:
            break
        assert code == EXIT_CODES["kill"]
        store = Datastore(path)
        store.verify()
        assert store.pairs() == PAIRS
        were_old.append(store.manifest.needs_upgrade)
        children.upgrade(path)
        assert (Datastore(path).pairs(), Datastore(path).manifest.needs_upgrade) == (PAIRS, False)
    assert step > 4
    assert were_old == [True] * (step - 1) + [False]
