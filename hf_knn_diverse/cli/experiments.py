"""The `tune` and `compare` commands."""

import itertools
import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from hf_knn_diverse.cli import options
from hf_knn_diverse.corpus import ReadOptions
from hf_knn_diverse.corpus.entries import DEFAULT_OPTIONS
from hf_knn_diverse.errors import UserError, import_extra
from hf_knn_diverse.files.writing import open_output
from hf_knn_diverse.presets import PERTURBATIONS

logger = logging.getLogger(__name__)

Limit = Annotated[int | None, typer.Option(min=1, help="Use only this many pairs, from the start.")]


@options.reads_corpora
def tune(
    store: options.LocalStore,
    corpora: options.Corpora,
    n: options.Count = 20,
    target_dp: Annotated[float | None, typer.Option(help="Find the setting that gives this DP.")] = None,
    perturbation: Annotated[
        str | None, typer.Option(help=f"Also tune the size of one of {', '.join(PERTURBATIONS)}.")
    ] = None,
    limit: Limit = None,
    model: options.Model = None,
    precision: options.PrecisionOption = None,
    device: options.Device = None,
    reading: ReadOptions = DEFAULT_OPTIONS,
) -> None:
    """Choose settings on a dev set, and save them in the store."""
    pairs = list(itertools.islice(options.pairs_for(store, corpora, reading), limit))
    from hf_knn_diverse.experiments import tuning
    from hf_knn_diverse.translator import DiverseTranslator

    translator = DiverseTranslator.from_pretrained(store, model=model, device=device, precision=precision)
    chosen = tuning.tune(translator, pairs, n, perturbation, target_dp)
    translator.require_store().save_settings(chosen)
    logger.info("Saved these settings." if chosen else "Nothing clearly beats the defaults, so they stay.")
    print(json.dumps(chosen))


@options.reads_corpora
def compare(
    store: options.Store,
    corpora: options.Corpora,
    output: Annotated[Path, typer.Option("--output", "-o", help="A folder. Name it again to resume.")],
    n: options.Count = 20,
    level: Annotated[
        list[float] | None,
        typer.Option(min=0, max=1, help="A point of the plot's curves; repeat it. Default: 0.25 and 1."),
    ] = None,
    preset: options.Preset = None,
    k: Annotated[int | None, typer.Option("-k", "--k", help="For the paper's systems.")] = None,
    weight: Annotated[float | None, typer.Option(help="For the paper's systems.")] = None,
    temperature: Annotated[float | None, typer.Option(help="For the paper's systems.")] = None,
    pll: Annotated[bool, typer.Option("--pll", help="Add fluency, which is slow without a GPU.")] = False,
    limit: Limit = None,
    model: options.Model = None,
    precision: options.PrecisionOption = None,
    device: options.Device = None,
    reading: ReadOptions = DEFAULT_OPTIONS,
) -> None:
    """Run the paper's methods and ours on a test set. Writes report.md, report.json and report.png."""
    given = options.given_settings({"k": k, "weight": weight, "temperature": temperature})
    if n < 2:
        raise UserError("Diversity needs at least two candidates. Raise -n.")
    if any(output.glob("report.*")) and not any(output.glob("candidates-*.seconds")):
        raise UserError(f"{output} holds a report that compare did not write. Name another folder.")
    pairs = list(itertools.islice(options.pairs_for(store, corpora, reading), limit))
    import_extra("matplotlib", "plot")
    from hf_knn_diverse.experiments import comparison, report, systems
    from hf_knn_diverse.metrics.masked_lm import PllScorer
    from hf_knn_diverse.translator import DiverseTranslator

    translator = DiverseTranslator.from_pretrained(store, model=model, device=device, precision=precision)
    opened = translator.require_store()
    chosen = systems.systems(opened, systems.fixed_rule(opened, preset, **given), level or (0.25, 1))
    scorer = PllScorer.from_pretrained(device=device) if pll else None
    results = comparison.compare(translator, pairs, chosen, output, n, scorer)
    table = report.markdown(results)
    for name, text in (("report.md", table), ("report.json", json.dumps(results, indent=1))):
        with open_output(output / name, overwrite=True) as file:
            file.write(text)
    report.plot(results).savefig(output / "report.png", dpi=120)
    print(table, end="")
