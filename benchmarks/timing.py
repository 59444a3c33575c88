"""Timing systems in alternation. Linux only, for the peak memory."""

import contextlib
import re
import subprocess
import time
from pathlib import Path

import torch
from common import print_header, print_row


def race(title, systems, sources, warm_up, repeats):
    """A system is a function of sources, or several of which the fastest counts. The first is the baseline.

    All get the same `warm_up` sources, untimed. Then they take turns, for a first call and `repeats` more.
    """
    variants = {name: each if isinstance(each, dict) else {"": each} for name, each in systems.items()}
    first, again = {}, {name: [] for name in systems}
    for name, functions in variants.items():
        for function in functions.values():
            function(warm_up)
        first[name] = min((*measure(function, sources), label) for label, function in functions.items())
    for _ in range(repeats):
        for name, (_, _, label) in first.items():
            again[name].append(measure(variants[name][label], sources)[0])
    print(f"\n{title}, {len(sources)} sentences\n")
    print_header("System", "First call, sentences/s", "Ratio", "Fastest repeat", "Peak GB")
    baseline = next(iter(first.values()))[0]
    for name, (seconds, memory, label) in first.items():
        repeat = len(sources) / min(again[name]) if repeats else ""
        print_row(
            f"{name} {label}".strip(), len(sources) / seconds, f"{baseline / seconds:.2f}", repeat, memory
        )


def measure(function, *arguments):
    """Seconds and peak GB."""
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    start = time.perf_counter()
    function(*arguments)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start, _peak_memory("self")


def measure_command(line, text):
    """Seconds and peak GB. The kernel's own count for a child would include this process's memory."""
    start, memory = time.perf_counter(), 0.0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(line, stdin=subprocess.PIPE, text=True, **quiet) as process:
        process.stdin.write(text)
        process.stdin.close()
        while process.poll() is None:
            with contextlib.suppress(TypeError):  # it has just ended
                memory = _peak_memory(process.pid)
            time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    return time.perf_counter() - start, memory


def _peak_memory(process):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process}/status").read_text())[1]) / 2**20
