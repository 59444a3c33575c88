"""The cost of the lexicon, the translation memory and the oracle.

    python benchmarks/editor_parts.py lexicon [--pairs N]
    python benchmarks/editor_parts.py memory [--pairs N]
    python benchmarks/editor_parts.py oracle CORPUS [--recipe paper]

The first two use made-up sentences of 10 to 40 tokens, drawn by Zipf's law from 16,384. Times are CPU time.
"""

import argparse
import cProfile
import pstats
import resource
import tempfile
import time

import numpy as np

from hf_editor import EditorTokenizer
from hf_editor.memory import TranslationMemory
from hf_editor.model.sequences_editor import FIRST_WORD
from hf_editor.token_rows import TokenRows
from hf_editor.training import TrainingSettings, train
from hf_editor.training.lexicon import build_lexicon
from hf_knn_diverse.corpus import iter_pairs

VOCABULARY = 16_384


def made_up_rows(count: int) -> TokenRows:
    rng = np.random.default_rng(0)
    offsets = np.append(0, rng.integers(10, 41, count).cumsum())
    ranks = (VOCABULARY - FIRST_WORD) ** rng.random(offsets[-1], np.float32)
    return TokenRows(ranks.astype(np.int32) + FIRST_WORD - 1, offsets)


def time_lexicon(pairs: int) -> str:
    sources = made_up_rows(pairs)
    targets = TokenRows(VOCABULARY - 1 + FIRST_WORD - sources.tokens, sources.offsets)
    start = time.process_time()
    lexicon = build_lexicon(sources, targets, VOCABULARY)
    return f"{len(lexicon):,} entries from {pairs:,} pairs in {time.process_time() - start:.1f} s"


def time_memory(pairs: int) -> str:
    rows = made_up_rows(pairs + 1000)
    texts = [" ".join(chr(0x4E00 + token) for token in rows[row]) for row in range(len(rows))]
    tokenizer = EditorTokenizer.train(texts[:10_000], 2 * VOCABULARY)
    start = time.process_time()
    memory = TranslationMemory(tokenizer, ((text, text) for text in texts[:pairs]))
    built = time.process_time()
    memory.search(texts[pairs:])
    return f"{pairs:,} pairs indexed in {built - start:.1f} s; {time.process_time() - built:.2f} ms a search"


def time_oracle(corpus: str, recipe: str) -> str:
    pairs = list(iter_pairs(corpus, "en", "ja"))
    settings = TrainingSettings.from_preset(
        "small", source_lang="en", target_lang="ja", recipe=recipe, max_steps=10, tokenize="none"
    )
    with tempfile.TemporaryDirectory() as folder, cProfile.Profile(time.process_time) as profile:
        train(pairs, pairs[:1], folder, settings)
    seconds = {
        name: each.cumtime for name, each in pstats.Stats(profile).get_stats_profile().func_profiles.items()
    }
    oracle = sum(
        seconds.get(name, 0) for name in ("moving_oracle", "paper_oracle", "gap_counts", "missing_tokens")
    )
    return f"the oracle takes {oracle / seconds['_step']:.2%} of a training step"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["lexicon", "memory", "oracle"])
    parser.add_argument("corpus", nargs="?")
    parser.add_argument("--pairs", type=int, default=1_000_000)
    parser.add_argument("--recipe", default="default")
    args = parser.parse_args()
    if args.part == "oracle":
        print(time_oracle(args.corpus, args.recipe))
    else:
        result = time_lexicon(args.pairs) if args.part == "lexicon" else time_memory(args.pairs)
        print(f"{result}; peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
