"""Running several systems on one test set. Each finished system is kept, so a run can resume."""

import hashlib
import json
import logging
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from hf_knn_diverse.documents.candidates import read_translations, write_translations
from hf_knn_diverse.experiments.systems import System
from hf_knn_diverse.files.writing import open_output
from hf_knn_diverse.metrics import dp, evaluate_candidates
from hf_knn_diverse.metrics.fluency import FluencyScorer
from hf_knn_diverse.text import Pair
from hf_knn_diverse.translator import DiverseTranslator

logger = logging.getLogger(__name__)


def compare(
    translator: DiverseTranslator,
    pairs: Sequence[Pair],
    systems: Sequence[System],
    folder: Path,
    n: int = 20,
    pll: FluencyScorer | None = None,
) -> dict[str, Any]:
    """Every metric and the speed of each system. Their candidates are left in `folder`."""
    store, lang = translator.require_store(), translator.task.target_lang
    sources, references = (list(side) for side in zip(*pairs, strict=True))
    in_store = sum(bool(store.targets_of(source)) for source in sources)
    if in_store:
        logger.warning(
            "%d of %d test sentences are in the store, which inflates scores.", in_store, len(sources)
        )
    rows = []
    for system in systems:
        path, seconds = _run(translator, sources, system, folder, n)
        lists = [translation.texts for translation in read_translations(path)]
        scores = evaluate_candidates(lists, references, sources=sources, target_lang=lang, pll=pll)
        scores["dp_first_half"] = dp([texts[: n // 2] for texts in lists], lang) if n >= 4 else None
        scores["sentences_per_second"] = len(sources) / seconds
        rows.append(
            {"name": system.name, "curve": system.curve, "options": system.options, "file": path.name}
            | scores
        )
    return {"model": store.model_id, "sentences": len(sources), "in_store": in_store, "n": n, "systems": rows}


def _run(
    translator: DiverseTranslator, sources: list[str], system: System, folder: Path, n: int
) -> tuple[Path, float]:
    """The file of a system's candidates, named after everything that they depend on, and its running time."""
    settings = translator.settings(n=n, **system.options)
    inputs = repr((settings, translator.precision, translator.require_store().manifest.shards, sources))
    inputs += repr((translator.require_store().calibration, version("hf-knn-diverse")))
    path = folder / f"candidates-{hashlib.sha256(inputs.encode()).hexdigest()[:16]}.jsonl"
    timing = path.with_suffix(".seconds")
    if not timing.exists():
        folder.mkdir(parents=True, exist_ok=True)
        start = time.perf_counter()
        with open_output(path, overwrite=True) as file:
            translations = translator.stream(sources, n=n, **system.options)
            write_translations(
                tqdm(translations, system.name, len(sources), leave=False, disable=None), file, "jsonl"
            )
        with open_output(timing, overwrite=True) as file:
            json.dump(time.perf_counter() - start, file)
    return path, json.loads(timing.read_text())
