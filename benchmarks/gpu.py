"""Every GPU check and timing, cut off at ten minutes. It needs no data, no download and no FAISS."""

import subprocess
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).parent.parent
SIZES = ["benchmarks/real_sizes.py", "--architectures", "t5", "marian", "--pairs", "14000"]  # 574,000 keys
PARTS = {  # with the most seconds that each may take
    "Checks against the CPU": (["-m", "pytest", "-q", *map(str, ROOT.glob("tests/**/test_cuda.py"))], 150),
    "Large batches": ([*SIZES, "--sentences", "800", "--batch-sizes", "100", "400"], 240),
    "One sentence at a time": ([*SIZES, "--sentences", "20", "--batch-sizes", "1"], 180),
}

if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This needs a GPU.")
    failed = []
    for title, (arguments, seconds) in PARTS.items():
        print(f"\n## {title}\n", flush=True)
        try:
            subprocess.run([sys.executable, *arguments], cwd=ROOT, timeout=seconds, check=True)
        except subprocess.SubprocessError:
            failed.append(title)
    sys.exit(f"Failed or out of time: {', '.join(failed)}" if failed else 0)
