"""`knn-diverse evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Column, Table

from hf_knn_diverse.cli.options import Encoding, Json
from hf_knn_diverse.corpus import ReadOptions
from hf_knn_diverse.documents.candidates import OutputFormat, read_translations
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.reading import check_has_lines, read_lines

_LABELS = {
    "dp": "DP",
    "bleu": "BLEU@1",
    "oracle_bleu": "BLEU@{candidates}",
    "median_bleu": "MedBLEU",
    "length_ratio": "AveLen",
    "chrf": "chrF@1",
    "oracle_chrf": "chrF@{candidates}",
    "worst_chrf": "Worst chrF",
    "distinct_candidates": "Distinct candidates",
    **{f"distinct_{n}": f"Distinct-{n}" for n in range(1, 5)},
    "placeholder_match_rate": "Placeholders match",
    "placeholder_match_rate_where_present": "  where present",
    "changed_number_rate": "Changed numbers",
    "dropped_sentence_rate": "Dropped sentences",
    "comet": "COMET@1",
    "oracle_comet": "COMET@{candidates}",
    "min_pll": "MinPLL",
    "max_pll": "MaxPLL",
    "mean_pll": "AvePLL",
}
_NEED_SEVERAL = ("dp", "oracle", "median", "worst", "distinct_candidates", "min", "max")


def evaluate(
    candidates: Annotated[Path, typer.Argument(help="A jsonl, text or nbest file, or - for stdin.")],
    references: Annotated[
        list[Path], typer.Option("--references", "-r", help="One reference a line. Repeat for several.")
    ],
    sources: Annotated[
        Path | None, typer.Option(help="One source a line, for meaning and COMET. jsonl has its own.")
    ] = None,
    target_lang: Annotated[
        str | None, typer.Option(help="Chooses BLEU's tokenizer. Default: by the references' script.")
    ] = None,
    tokenize: Annotated[str | None, typer.Option(help="A sacrebleu tokenizer, such as none or intl.")] = None,
    n: Annotated[int | None, typer.Option("-n", min=1, help="Score only each list's first N.")] = None,
    baseline: Annotated[
        Path | None, typer.Option(help="Candidates to compare with, by paired bootstrap.")
    ] = None,
    bootstrap: Annotated[
        int, typer.Option(min=0, help="Samples for 95% intervals; 1000 with --baseline.")
    ] = 0,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the bootstrap.")] = 0,
    pll: Annotated[bool, typer.Option("--pll", help="Add fluency under a masked LM. Slow on a CPU.")] = False,
    pll_model: Annotated[str | None, typer.Option(help="Implies --pll. Default: multilingual BERT.")] = None,
    device: Annotated[
        str | None, typer.Option(help="Where PLL runs. Default: a GPU if there is one.")
    ] = None,
    precision: Annotated[str, typer.Option(help="Of PLL: fp32 or bf16.")] = "fp32",
    comet: Annotated[bool, typer.Option("--comet", help="Add COMET, through comet-score.")] = False,
    comet_program: Annotated[
        str | None, typer.Option(help="The path of comet-score. Implies --comet.")
    ] = None,
    comet_model: Annotated[
        str | None, typer.Option(help="A Hub id or a .ckpt file. Implies --comet.")
    ] = None,
    format: Annotated[OutputFormat | None, typer.Option(help="Default: by the file's content.")] = None,
    encoding: Encoding = ReadOptions.encoding,
    as_json: Json = False,
) -> None:
    """Score lists of candidates for quality and diversity."""
    from hf_knn_diverse import metrics

    translations = list(read_translations(candidates, format, encoding))

    def lines_of(path: Path) -> list[str]:
        check_has_lines(path)
        return _one_for_each(list(read_lines(path, encoding)), len(translations), path, candidates)

    answers = list(zip(*map(lines_of, references), strict=True))
    source_texts = lines_of(sources) if sources else [each.source for each in translations]
    baseline_lists = None
    if baseline:
        baseline_lists = [each.texts[:n] for each in read_translations(baseline, encoding=encoding)]
    comet_scorer = pll_scorer = None
    if comet or comet_program or comet_model:
        comet_scorer = metrics.CometScorer(comet_program or metrics.CometScorer.program, comet_model)
    if pll or pll_model:
        from hf_knn_diverse.metrics.masked_lm import PllScorer

        pll_scorer = PllScorer.from_pretrained(pll_model or metrics.PLL_MODEL, device, precision)
    report = metrics.evaluate_candidates(
        [each.texts[:n] for each in translations],
        answers,
        sources=source_texts if any(source_texts) else None,
        target_lang=target_lang,
        tokenize=tokenize,
        pll=pll_scorer,
        comet=comet_scorer,
        baseline=baseline_lists,
        bootstrap=bootstrap,
        seed=seed,
    )
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        Console(markup=False, highlight=False, width=120).print(_table(report))
        print(f"{report['sentences']:,} sentences. BLEU signature: {report['signature']}")


def _one_for_each(lines: list[str], count: int, path: Path, candidates: Path) -> list[str]:
    """Blank lines that an editor left at the end are dropped. Any other difference is an error."""
    if len(lines) < count or any(line.strip() for line in lines[count:]):
        raise UserError(
            f"{candidates} has {count} sentences, but {path} has {len(lines)} lines. "
            "Give one line for each sentence, in the same order."
        )
    return lines[:count]


def _table(report: dict[str, Any]) -> Table:
    headers = ["Score"] + ["95% interval"] * ("intervals" in report)
    headers += ["Baseline", "Difference", "95% interval", "p"] * ("baseline" in report)
    table = Table(
        "Metric", *(Column(header, justify="right") for header in headers), box=None, pad_edge=False
    )
    for name, label in _LABELS.items():
        if report.get(name) is None or (report["candidates"] == 1 and name.startswith(_NEED_SEVERAL)):
            continue
        digits = 2 if name == "dp" or name.endswith(("bleu", "chrf", "candidates")) else 3
        values = [report[name]] + ([report["intervals"][name]] if "intervals" in report else [])
        cells = [_cell(value, digits) for value in values]
        if versus := report.get("baseline", {}).get(name):
            cells += [_cell(versus[key], digits) for key in ("score", "difference", "interval")]
            cells.append(_cell(versus["p_value"], 3))
        table.add_row(label.format(**report), *cells)
    return table


def _cell(value: float | list[float] | None, digits: int) -> str:
    if isinstance(value, list):
        return " to ".join(_cell(end, digits) for end in value)
    return "-" if value is None else f"{value:.{digits}f}"
