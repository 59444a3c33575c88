"""The time to the first training step on a large corpus, and the memory of two processes. Linux only.

Sentences are made up: 10 to 40 words, drawn by Zipf's law from 50,000 in each language.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

WORDS = 50_000
CHUNK = 50_000


def write_corpus(prefix, pairs):
    for seed, language in enumerate(("en", "de")):
        letters, rng = np.random.default_rng(seed), np.random.default_rng([pairs])
        sizes = np.log2(np.arange(WORDS) + 4).astype(int) // 2 + 1
        words = np.array(["".join(map(chr, letters.integers(97, 123, size))) for size in sizes], object)
        with prefix.with_suffix(f".{language}").open("w") as file:
            for start in range(0, pairs, CHUNK):
                count = min(CHUNK, pairs - start)
                rows = words[(WORDS ** rng.random((count, 40))).astype(int) - 1].tolist()
                lengths = rng.integers(10, 41, count).tolist()
                file.writelines(" ".join(row[:size]) + "\n" for row, size in zip(rows, lengths, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=5_000_000)
    with tempfile.TemporaryDirectory() as folder:
        write_corpus(Path(folder, "train"), parser.parse_args().pairs)
        write_corpus(Path(folder, "dev"), 20)
        launch = "-m accelerate.commands.launch --multi_gpu --num_processes 2 -m hf_editor.cli.main"
        train = "train train --valid dev --source-lang en --target-lang de --output model --device cpu"
        line, start = [sys.executable, *launch.split(), *train.split()], time.perf_counter()
        with psutil.Popen(line, cwd=folder, env=os.environ, stderr=subprocess.PIPE, text=True) as launcher:
            for message in launcher.stderr:
                print(f"{time.perf_counter() - start:4.0f} s  {message}", end="", flush=True)
                if message.startswith("Step 1 "):
                    for child in launcher.children():
                        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{child.pid}/status").read_text())[1]
                        print(f"A process's peak memory, with the mapped files: {int(peak) / 2**20:.2f} GB")
                    launcher.terminate()
                    break


if __name__ == "__main__":
    main()
