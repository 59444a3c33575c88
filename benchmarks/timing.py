"""Timing systems in alternation. Linux only, for the peak memory."""

import contextlib
import re
import subprocess
import time
from pathlib import Path

import torch
from common import print_header, print_row


def race(title, counts, systems, repeats):
    """A system is a function, or several of which the fastest counts. The first system is the baseline."""
    variants = {name: each if isinstance(each, dict) else {"": each} for name, each in systems.items()}
    best = {}
    for round_number in range(repeats):
        for name, functions in variants.items():
            for label, function in functions.items():
                if not round_number or label == best[name][1]:
                    seconds, memory = _measure(function)
                    best[name] = min(best.get(name, (seconds, label, memory)), (seconds, label, memory))
    print(f"\n{title}\n")
    print_header("System", "Sentences/s", "Ratio", "Peak GB")
    rates = [count / seconds for count, (seconds, _, _) in zip(counts, best.values(), strict=True)]
    for rate, (name, (_, label, memory)) in zip(rates, best.items(), strict=True):
        print_row(f"{name} {label}".strip(), f"{rate:.2f}", f"{rate / rates[0]:.2f}", memory)


def _measure(function):
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    start = time.perf_counter()
    function()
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
