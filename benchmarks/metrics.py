"""Time DP, MBR and PLL against their plain loops, and check that the results agree.

    OMP_NUM_THREADS=1 python benchmarks/metrics.py DATA [--only dp mbr pll]

DATA holds koran/test.de. Each list is a reference with random word edits, so its texts overlap as real
candidates do. Times are CPU seconds, which other load on the machine disturbs least.
"""

import argparse
import random
import time
from collections.abc import Callable
from itertools import permutations
from pathlib import Path
from statistics import mean
from typing import Any

from sacrebleu.metrics import BLEU, CHRF

from hf_knn_diverse import metrics
from hf_knn_diverse.files.reading import read_lines

CANDIDATES = 20


def edited_lists(references: list[str]) -> list[list[str]]:
    rng, vocabulary = random.Random(0), " ".join(references).split()

    def edit(text: str) -> str:
        kept = (word for word in text.split() if rng.random() > 0.05)
        return " ".join(rng.choice(vocabulary) if rng.random() < 0.15 else word for word in kept)

    return [[edit(text) for _ in range(CANDIDATES)] for text in references]


def timed[Result](label: str, function: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    result = function()
    seconds = time.process_time() - start
    print(f"  {label}: {seconds:.2f} s", flush=True)
    return result, seconds


def compare(fast: Callable[[], list[float]], plain: tuple[list[float], float], label: str = "ours") -> None:
    values, seconds = timed(label, fast)
    difference = max(abs(ours - theirs) for ours, theirs in zip(values, plain[0], strict=True))
    print(f"    {plain[1] / seconds:.1f}x faster; largest difference {difference:.1e}")


def time_dp(references: list[str]) -> None:
    lists, bleu = edited_lists(references), BLEU(force=True)
    pairs = permutations(zip(*lists, strict=True), 2)
    print(f"DP, {len(lists)} lists of {CANDIDATES}")
    plain = timed("double loop", lambda: [mean(100 - bleu.corpus_score(a, [b]).score for a, b in pairs)])
    compare(lambda: [metrics.dp(lists)], plain)


def time_mbr(references: list[str]) -> None:
    lists, chrf = edited_lists(references)[:25], CHRF()
    print(f"MBR with chrF, {len(lists)} lists of {CANDIDATES}")
    plain = timed(
        "double loop",
        lambda: [mean(chrf.sentence_score(a, [b]).score for b in texts) for texts in lists for a in texts],
    )
    compare(lambda: [score for texts in lists for score in metrics.mbr_chrf(texts)], plain)


def time_pll(references: list[str]) -> None:
    from hf_knn_diverse.metrics.masked_lm import PllScorer

    texts = [text for text in references if len(text.split()) == 10][:5]  # the plain loop is slow
    scorer = PllScorer.from_pretrained(device="cpu")
    print(f"PLL, {len(texts)} texts of {sum(len(scorer.tokenizer.tokenize(text)) for text in texts)} tokens")
    scorer(["Warm up."])
    plain = timed(
        "one token at a time", lambda: [plain_pll(scorer.model, scorer.tokenizer, text) for text in texts]
    )
    compare(lambda: scorer(texts), plain, "ours, fp32")
    half = PllScorer.from_pretrained(device="cpu", precision="bf16")
    half(["Warm up."])
    compare(lambda: half(texts), plain, "ours, bf16")


def plain_pll(model: Any, tokenizer: Any, text: str) -> float:
    ids, values = tokenizer(text, return_tensors="pt").input_ids, []
    for position in range(1, ids.shape[1] - 1):
        masked = ids.clone()
        masked[0, position] = tokenizer.mask_token_id
        logits = model.requires_grad_(False)(masked).logits[0, position]
        values.append(logits.log_softmax(-1)[ids[0, position]].item())
    return mean(values)


if __name__ == "__main__":
    benchmarks = {"dp": time_dp, "mbr": time_mbr, "pll": time_pll}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=benchmarks, default=list(benchmarks))
    arguments = parser.parse_args()
    for name in arguments.only:
        benchmarks[name](list(read_lines(arguments.data / "koran/test.de")))
