"""`group_beam_search` with no store against the group beam search of transformers 4.56, in alternation.

python -m venv old && old/bin/pip install torch transformers==4.56.2
python benchmarks/against_4_56.py DATA/multi30k/test.en --old-python old/bin/python
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import transformers

MODEL = "google-t5/t5-small"
SETTINGS = {"num_beams": 20, "num_beam_groups": 20, "diversity_penalty": 0.5, "num_return_sequences": 20}


def measure(arguments):
    options = dict(SETTINGS)
    if not transformers.__version__.startswith("4."):
        from hf_knn_diverse import group_beam_search

        options["custom_generate"] = group_beam_search
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(MODEL)
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    lines = arguments.sources.read_text().split("\n")[: arguments.sentences]
    prompts = sorted(
        (f"translate English to German: {line}" for line in lines), key=lambda p: len(tokenizer(p).input_ids)
    )
    warm_up = tokenizer("translate English to German: Good morning.", return_tensors="pt")
    model.generate(**warm_up, **options, max_new_tokens=8)
    sequences, start = [], time.perf_counter()
    for first in range(0, len(prompts), arguments.batch_size):
        batch = tokenizer(prompts[first : first + arguments.batch_size], return_tensors="pt", padding=True)
        sequences += model.generate(
            **batch, **options, max_new_tokens=3 * batch["input_ids"].shape[1]
        ).tolist()
    print(json.dumps({"rate": len(prompts) / (time.perf_counter() - start), "sequences": sequences}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path)
    parser.add_argument("--old-python", help="without it, this process measures itself")
    parser.add_argument("--sentences", type=int, default=36)
    parser.add_argument("--batch-size", type=int, default=12)
    arguments = parser.parse_args()
    if not arguments.old_python:
        return measure(arguments)
    for batch_size in (4, 12):
        line = [
            __file__,
            arguments.sources,
            f"--sentences={arguments.sentences}",
            f"--batch-size={batch_size}",
        ]
        old, ours = (
            json.loads(subprocess.check_output([python, *line]))
            for python in (arguments.old_python, sys.executable)
        )
        same = sum(a == b for a, b in zip(old["sequences"], ours["sequences"], strict=True))
        print(f"Batch {batch_size}: {old['rate']:.2f} sentences/s in 4.56, {ours['rate']:.2f} here")
        print(f"  {same} of {len(old['sequences'])} sequences are the same")


if __name__ == "__main__":
    main()
