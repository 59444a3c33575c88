"""Milliseconds per sentence, from text to text, for EDITOR and its baselines.

    python benchmarks/editor_speed.py CORPUS MODEL... [--device cuda] [--ctranslate2]

CORPUS is a test set, such as DATA/postgres-ende/test. On a CPU this uses one thread and counts the process's
own time, so that other load matters little. "Plain" rows run the model as transformers loads it; the others
pack its linear layers, as `hf-editor translate` does. Baselines are greedy, and take as many steps as the
reference needs, so that a poorly trained one that repeats itself is not slower for it.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import batched, groupby
from pathlib import Path

import numpy as np
import torch
from transformers.utils.logging import disable_progress_bar

from hf_editor.token_rows import TokenRows
from hf_editor.translator import EditorTranslator
from hf_knn_diverse.corpus import iter_pairs
from hf_knn_diverse.metrics import corpus_bleu
from hf_knn_diverse.models.loading import load_model

Translate = Callable[[list[str]], list[str]]
Steps = dict[str, int]  # for each source
LENGTHS = ((1, 9), (10, 19), (20, 9999))  # subwords in the reference
BATCH_SIZE = 64


def in_steps(decode: Callable[[list[str], int], list[str]], steps: Steps) -> Translate:
    """Batches hold sources of one count of steps. The texts come back in that order."""
    return lambda sources: [
        text
        for count, alike in groupby(sorted(sources, key=steps.__getitem__), steps.__getitem__)
        for batch in batched(alike, BATCH_SIZE, strict=False)
        for text in decode(list(batch), count)
    ]


def with_transformers(translator: EditorTranslator, steps: Steps) -> Translate:
    if translator.is_editor:
        editor = replace(translator, batch_size=BATCH_SIZE)
        return lambda sources: [result.text for result in editor(sources)]
    model, tokenizer = translator.model, translator.tokenizer

    @torch.inference_mode()
    def decode(sources: list[str], count: int) -> list[str]:
        batch = tokenizer(sources, padding=True, return_tensors="pt").to(model.device)
        return tokenizer.batch_decode(model.generate(**batch, min_new_tokens=count, max_new_tokens=count))

    return in_steps(decode, steps)


def with_ctranslate2(
    folder: Path, translator: EditorTranslator, steps: Steps
) -> Iterator[tuple[str, Translate]]:
    import ctranslate2

    backend = translator.tokenizer.backend_tokenizer
    with tempfile.TemporaryDirectory() as converted:
        ctranslate2.converters.TransformersConverter(str(folder)).convert(converted, force=True)
        for precision in ("float32", "int8"):
            engine = ctranslate2.Translator(converted, compute_type=precision, intra_threads=1)

            def decode(sources: list[str], count: int, engine: ctranslate2.Translator = engine) -> list[str]:
                tokens = [backend.encode(source).tokens for source in sources]
                results = engine.translate_batch(
                    tokens, beam_size=1, min_decoding_length=count, max_decoding_length=count
                )
                return [backend.decoder.decode(result.hypotheses[0]) for result in results]

            yield f"{folder.name}, CTranslate2 {precision}", in_steps(decode, steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--ctranslate2", action="store_true", help="also run the baselines under it, on the CPU"
    )
    parser.add_argument("--precision", nargs="*", default=["float32", "bfloat16"])
    parser.add_argument("--sentences", type=int, help="use only the first so many")
    parser.add_argument("--tokenize", help="BLEU's tokenizer")
    args = parser.parse_args()
    disable_progress_bar()
    torch.set_num_threads(1)
    clock = time.process_time if args.device == "cpu" else time.perf_counter

    systems: dict[str, Translate] = {}
    baselines: list[str] = []
    for folder in args.models:
        translator = EditorTranslator(*load_model(str(folder), args.device))
        pairs = list(iter_pairs(args.corpus, *translator.languages))[: args.sentences]
        sources, references = map(list, zip(*pairs, strict=True))
        words = TokenRows.encode(translator.tokenizer, references).lengths
        steps = dict(zip(sources, (words + 1).tolist(), strict=True))  # the end token takes one too
        if not translator.is_editor:
            baselines.append(f"{folder.name},")
        systems[f"{folder.name}, plain generate"] = with_transformers(translator, steps)
        for precision in args.precision:
            packed = EditorTranslator.from_pretrained(str(folder), args.device, precision)
            systems[f"{folder.name}, {precision}"] = with_transformers(packed, steps)
            if packed.is_editor:
                confirming = EditorTranslator.from_pretrained(str(folder), args.device, precision)
                confirming.model.config.settled_share = 0.0
                systems[f"{folder.name}, {precision}, every round"] = with_transformers(confirming, steps)
        if args.ctranslate2 and not translator.is_editor:
            systems.update(with_ctranslate2(folder, translator, steps))

    def timed(translate: Translate, batch: list[str]) -> tuple[float, list[str]]:
        start = clock()
        texts = translate(batch)
        return (clock() - start) * 1000 / len(batch), texts

    for translate in systems.values():
        translate(sources[:BATCH_SIZE])
        translate(sources[:1])
    # Systems take turns of 20 sentences: short enough to share any drift, long enough to keep caches warm.
    single_ms: dict[str, list[float]] = {name: [] for name in systems}
    for start in range(0, len(sources), 20):
        for name, translate in systems.items():
            single_ms[name] += [timed(translate, [source])[0] for source in sources[start : start + 20]]

    groups = [(words >= low) & (words <= high) for low, high in LENGTHS]
    headers = [
        f"{low} to {min(high, words.max())} subwords ({group.sum()})"
        for (low, high), group in zip(LENGTHS, groups, strict=True)
    ]
    print("| System | BLEU | Batch 1 |", " | ".join(headers), f"| Batch {BATCH_SIZE} |\n" + "|---" * 7 + "|")
    for name, translate in systems.items():
        batch_ms, texts = timed(translate, sources)
        each = np.array(single_ms[name])
        bleu = corpus_bleu(texts, references, translator.languages[1], args.tokenize).score
        times = [each.mean(), *(each[group].mean() for group in groups), batch_ms]
        cells = [
            name,
            "" if name.startswith(tuple(baselines)) else f"{bleu:.1f}",
            *(f"{x:.1f}" for x in times),
        ]
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
