"""Train EDITOR and its baselines on equal budgets, and print their quality.

    python benchmarks/editor.py DATA WORK [--jobs N] [--batch-scale X] [--only NAME ...]

DATA holds tanaka-enja. WORK caches each model and its translations of the test set,
so the same command resumes, and once all is cached it only prints.
"""

import argparse
import json
import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from filelock import FileLock
from transformers.utils.logging import disable_progress_bar

from hf_editor.segments import Segment
from hf_editor.training import TrainingSettings, distill, train
from hf_editor.translator import EditorTranslator
from hf_knn_diverse.corpus import iter_pairs
from hf_knn_diverse.files.writing import open_output
from hf_knn_diverse.metrics import corpus_bleu

# The steps that 20 minutes buy on two cores; docs/editor-benchmarks.md says how they were measured.
EDITOR_STEPS = 1460
CORPUS = "tanaka-enja"
TEACHER = "autoregressive"
MODELS: dict[str, dict[str, Any]] = {
    TEACHER: {"architecture": "autoregressive", "max_steps": 1750},
    "deep-encoder": {"architecture": "deep-encoder", "max_steps": 1960},
    "lexicon": {},
    "lexicon-seed-1": {"seed": 1},
    "no-draft": {"draft": "empty"},
    "no-draft-seed-1": {"draft": "empty", "seed": 1},
    "paper-recipe": {"recipe": "paper"},
    "distilled-lexicon": {},
    "distilled-no-draft": {"draft": "empty"},
}


def trained(name: str, data: Path, work: Path, scale: float) -> Path:
    """The model's folder, once it is finished."""
    folder, corpus = work / name, data / CORPUS
    with FileLock(work / f"{name}.lock"):
        record = folder / "training.json"
        if not (record.exists() and json.loads(record.read_bytes())["finished"]):
            options = {"max_steps": EDITOR_STEPS, "tokenize": "none"} | MODELS[name]
            settings = TrainingSettings.from_preset("small", source_lang="en", target_lang="ja", **options)
            settings = replace(
                settings,
                batch_tokens=round(settings.batch_tokens * scale),
                max_steps=round(settings.max_steps / scale),
                warmup_steps=round(settings.warmup_steps / scale),
            )
            pairs = distilled(data, work, scale) if name.startswith("distilled") else corpus / "train"
            train(pairs, corpus / "dev", folder, settings)
    return folder


def distilled(data: Path, work: Path, scale: float) -> Path:
    path = work / "distilled.jsonl"
    with FileLock(work / "distilled.lock"):
        if not path.exists():
            teacher = trained(TEACHER, data, work, scale)
            distill(data / CORPUS / "train", str(teacher), path, "en", "ja", beams=1, batch_size=128)
    return path


def sample_constraints(references: list[str]) -> list[list[str]]:
    """One to three words of each reference, shuffled."""
    rng = random.Random(0)
    return [rng.sample(words, min(len(words), rng.randint(1, 3))) for words in map(str.split, references)]


def translations(name: str, data: Path, work: Path, scale: float) -> dict[str, Any]:
    """The test set's translations and rounds from each kind of start."""
    path, corpus = work / f"{name}.json", data / CORPUS
    if not path.exists():
        disable_progress_bar()
        translator = EditorTranslator.from_pretrained(str(trained(name, data, work, scale)))
        sources, references = map(list, zip(*iter_pairs(corpus / "test", "en", "ja"), strict=True))
        outputs = {}
        for start, (variant, segments) in starts(translator, sources, references).items():
            results = replace(variant, batch_size=256)(segments)
            outputs[start] = {
                "texts": [each.text for each in results],
                "rounds": [len(each.rounds) for each in results],
            }
        with open_output(path) as file:
            json.dump(outputs, file, ensure_ascii=False)
    return json.loads(path.read_bytes())


def starts(
    translator: EditorTranslator, sources: list[str], references: list[str]
) -> dict[str, tuple[EditorTranslator, list[Any]]]:
    if not translator.is_editor:
        return {"greedy": (translator, sources)}
    cases: dict[str, tuple[EditorTranslator, list[Any]]] = {
        "empty": (replace(translator, draft="empty"), sources)
    }
    if not translator.tokenizer.lexicon:
        return cases
    cases["lexicon"] = translator, sources
    cases["reference"] = translator, list(map(Segment, sources, references, strict=True))
    terms = sample_constraints(references)
    constrained = [Segment(source, None, words) for source, words in zip(sources, terms, strict=True)]
    cases["soft constraints"] = translator, constrained
    cases["hard constraints"] = replace(translator, hard_constraints=True), constrained
    return cases


def remark(start: str, texts: list[str], references: list[str]) -> str:
    if start == "reference":
        return f"{fmean(map(str.__eq__, texts, references, strict=True)):.1%} unchanged"
    if start.endswith("constraints"):
        terms = [
            (word, text)
            for words, text in zip(sample_constraints(references), texts, strict=True)
            for word in words
        ]
        whole, within = (
            fmean(word in text.split() for word, text in terms),
            fmean(word in text for word, text in terms),
        )
        return f"{within:.1%} kept, {whole:.1%} as words of their own"
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--jobs", type=int, default=1, help="models to train at a time")
    parser.add_argument("--batch-scale", type=float, default=1, help="the same data in fewer, larger batches")
    parser.add_argument("--only", nargs="+", choices=MODELS, default=list(MODELS))
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)

    references = [target for _, target in iter_pairs(args.data / CORPUS / "test", "en", "ja")]
    print("| Model | Start | BLEU | Rounds | |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(args.jobs, multiprocessing.get_context("fork")) as pool:
        jobs = {
            name: pool.submit(translations, name, args.data, args.work, args.batch_scale)
            for name in args.only
        }
        for name, job in jobs.items():
            for start, output in job.result().items():
                bleu = corpus_bleu(output["texts"], references, "ja", "none").score
                cells = name, start, f"{bleu:.1f}", f"{fmean(output['rounds']):.2f}"
                print("|", " | ".join([*cells, remark(start, output["texts"], references)]), "|", flush=True)


if __name__ == "__main__":
    main()
