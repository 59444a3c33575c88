"""Build time, memory and search time of stores with 0.6 and 6 million keys.

    python benchmarks/scale.py STORE

STORE is a real store, such as multi30k's. Its keys are repeated with jitter, which stands in for extraction;
writing, indexing and calibrating are the product's own. Its last pairs are held out as queries.
Times are CPU time on one thread, without waits for the disk. It needs Linux,
and 8 GB of disk under --scratch.
"""

import argparse
import json
import multiprocessing
import resource
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hf_knn_diverse import Datastore
from hf_knn_diverse.datastore.building.fitting import fit
from hf_knn_diverse.datastore.files.folder import commit, creating
from hf_knn_diverse.datastore.files.manifest import IndexEntry, Manifest
from hf_knn_diverse.datastore.files.shard import Shard
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.models.loading import load_model

JITTER = 0.2  # of each dimension's standard deviation
HELD_OUT_PAIRS = 600
QUERIES = 3_000
RECALL_QUERIES = 300
Figures = dict[str, Any]


def real_shards(store: Path) -> tuple[list[Shard], Tensor]:
    """The shards without the held-out pairs, and a sample of those pairs' keys."""
    *shards, last = (Shard.open(store, entry.file) for entry in Manifest.read(store).shards)
    kept, is_kept = last.without(range(len(last.lengths))[-HELD_OUT_PAIRS:])
    queries = last.keys[~is_kept].float()
    sample = torch.randperm(len(queries), generator=torch.Generator().manual_seed(0))[:QUERIES]
    return [*shards, kept], queries[sample]


def jittered_shards(store: Path, key_count: int) -> Iterator[Shard]:
    shards, queries = real_shards(store)
    spread = JITTER * queries.std(0)
    torch.manual_seed(0)
    for copy in count():
        for shard in shards:
            pair_count = int((shard.lengths.cumsum(0) <= key_count).sum())
            if not pair_count:
                return
            shard, _ = shard.without(range(pair_count, len(shard.lengths)))
            keys, records = shard.keys, shard.records()
            if copy:
                keys = torch.randn(keys.shape).mul_(spread).add_(keys).half()
                records = [each._replace(pair=(f"{each.pair[0]} ({copy})", each.pair[1])) for each in records]
            key_count -= len(keys)
            yield Shard.of(records, keys, shard.values, shard.predictions, shard.log_probs)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def build(store: Path, path: Path, key_count: int) -> Figures:
    real = Manifest.read(store)
    extractor = KeyExtractor.of(*load_model(real.model_id, "cpu"), real.task, real.key_layer)
    with creating(path, overwrite=False) as folder:
        seconds, entries = zip(
            *(timed(s.write, folder) for s in jittered_shards(store, key_count)), strict=True
        )
        fit_seconds, manifest = timed(
            fit, folder, replace(real, shards=entries, index=IndexEntry()), extractor
        )
        commit(folder, manifest)
    summary = manifest.summary()
    return {name: summary[name] for name in ("keys", "index", "bytes")} | {
        "write_s": sum(seconds),
        "index_and_calibrate_s": fit_seconds,
    }


def search(store: Path, path: Path) -> Figures:
    queries = real_shards(store)[1]
    open_seconds, opened = timed(Datastore.from_pretrained, path)
    figures = {"open_s": open_seconds, "first_search_s": timed(opened.search, queries[:1], 1)[0]}

    def search_all(batch: int, k: int) -> None:
        for rows in queries.split(batch):
            opened.search(rows, k)

    for k, batch in [(16, 100), (64, 1), (64, 20), (64, 300)]:
        seconds = statistics.median(timed(search_all, batch, k)[0] for _ in range(3))
        figures[f"us_per_query_k{k}_batch{batch}"] = 1e6 * seconds / len(queries)
    return figures


def recall(store: Path, path: Path) -> Figures:
    """The share of the true n nearest distances that search returns; equal keys count as one another."""
    queries = real_shards(store)[1][:RECALL_QUERIES]
    opened = Datastore.from_pretrained(path)
    found = opened.search(queries, 64).distances
    shards = (Shard.open(path, entry.file) for entry in opened.manifest.shards)
    nearest = [
        torch.cdist(queries, s.keys.float()).topk(min(64, len(s.keys)), largest=False)[0] for s in shards
    ]
    true = torch.cat(nearest, 1).topk(64, largest=False).values.square()
    return {
        f"recall_at_{n}": float((found[:, :n] <= true[:, [n - 1]] + 0.05).float().mean()) for n in (1, 8, 64)
    }


def update(path: Path) -> Figures:
    opened = Datastore.from_pretrained(path)
    add = partial(
        opened.add, [("A new sentence.", "Ein neuer Satz.")], False, *load_model(opened.model_id, "cpu")
    )
    return {"add_one_s": timed(add)[0], "remove_one_s": timed(opened.remove, opened.pairs([0]))[0]}


def with_memory(name: str, phase: Callable[[], Figures]) -> Figures:
    """Resident memory counts the pages of mapped files, which the system can drop. Allocated does not."""
    allocated_kb = [0]

    def watch() -> None:
        while True:
            allocated_kb.append(int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]))
            time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    return phase() | {
        f"{name}_allocated_gb": max(allocated_kb) * 1024 / 1e9,
        f"{name}_resident_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("store", type=Path)
    parser.add_argument("--keys", type=int, nargs="+", default=[600_000, 6_000_000])
    parser.add_argument("--scratch", type=Path, help="Default: the system's temporary folder.")
    arguments = parser.parse_args()
    context = multiprocessing.get_context("forkserver")  # imports once, and gives each phase a new process
    for key_count in arguments.keys:
        figures: Figures = {}
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
            store, path = arguments.store, Path(scratch) / "store"
            for phase in [
                partial(with_memory, "build", partial(build, store, path, key_count)),
                partial(with_memory, "search", partial(search, store, path)),
                partial(recall, store, path),
                partial(update, path),
            ]:
                with ProcessPoolExecutor(1, context, torch.set_num_threads, (1,)) as pool:
                    figures |= pool.submit(phase).result()
        rounded = {name: round(x, 3) if isinstance(x, float) else x for name, x in figures.items()}
        print(json.dumps(rounded), flush=True)


if __name__ == "__main__":
    main()
