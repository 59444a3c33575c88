"""A comparison as Markdown and as a plot."""

from typing import Any

from hf_knn_diverse.errors import import_extra

_COLUMNS = {
    "dp": ("DP", ".1f"),
    "dp_first_half": ("DP, first half", ".1f"),
    "bleu": ("BLEU@1", ".1f"),
    "oracle_bleu": ("BLEU@N", ".1f"),
    "median_bleu": ("MedBLEU", ".1f"),
    "worst_chrf": ("Worst chrF", ".1f"),
    "min_pll": ("MinPLL", ".2f"),
    "length_ratio": ("AveLen", ".2f"),
    "distinct_candidates": ("Distinct", ".1f"),
    "placeholder_match_rate": ("Placeholders", ".1%"),
    "changed_number_rate": ("Changed numbers", ".1%"),
    "dropped_sentence_rate": ("Dropped sentences", ".1%"),
    "sentences_per_second": ("Sentences/s", ".1f"),
}


def markdown(comparison: dict[str, Any]) -> str:
    systems = comparison["systems"]
    columns = {
        name: column for name, column in _COLUMNS.items() if all(row.get(name) is not None for row in systems)
    }
    rows = [
        ["System", *(title for title, _ in columns.values())],
        ["---", *["---:"] * len(columns)],
        *(
            [row["name"], *(format(row[name], spec) for name, (_, spec) in columns.items())]
            for row in systems
        ),
    ]
    summary = (
        f"{comparison['sentences']:,} sentences, of which {comparison['in_store']:,} are in the store. "
        f"N = {comparison['n']}. BLEU signature: `{systems[0]['signature']}`"
    )
    return "\n".join([*(f"| {' | '.join(row)} |" for row in rows), "", summary, ""])


def plot(comparison: dict[str, Any]) -> Any:
    """A matplotlib figure of DP against BLEU, with a line for each way of adding diversity."""
    figure = import_extra("matplotlib.figure", "plot").Figure(figsize=(14, 4.5), layout="constrained")
    lines: dict[str, list[dict[str, Any]]] = {}
    for row in comparison["systems"]:
        lines.setdefault(row["curve"] or row["name"], []).append(row)
    for axes, metric in zip(figure.subplots(1, 3), ("bleu", "oracle_bleu", "median_bleu"), strict=True):
        for number, rows in enumerate(lines.values()):
            points = sorted((row["dp"], row[metric]) for row in rows)
            marker = "o" if rows[0]["curve"] else "sD^v<>P"[number % 7]
            axes.plot(*zip(*points, strict=True), marker=marker, label=rows[0]["name"])
        axes.set(xlabel="DP", ylabel=_COLUMNS[metric][0])
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    return figure
