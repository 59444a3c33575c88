"""`hf-editor translate` and `hf-editor evaluate`."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from hf_editor import evaluation
from hf_editor.cli.options import BatchSize, Device, Model, Tokenize
from hf_editor.explanation import explanation_of
from hf_editor.glossary import Glossary
from hf_editor.memory import MIN_SIMILARITY, TranslationMemory
from hf_editor.segments import read_drafted_segments
from hf_editor.translator import DraftKind, EditorTranslator, Result
from hf_knn_diverse.cli.options import (
    Columns,
    Corpora,
    Encoding,
    Input,
    Json,
    Output,
    Overwrite,
    Split,
    Subset,
)
from hf_knn_diverse.corpus import (
    Candidate,
    ReadOptions,
    Translation,
    iter_pairs,
    open_output,
    write_translations,
)
from hf_knn_diverse.settings import Precision

Draft = Annotated[DraftKind, Option(help="Where editing starts, for a line with no draft or constraints.")]
Memory = Annotated[list[str] | None, Option(metavar="CORPUS", help="Where --draft memory looks. Repeatable.")]
MinSimilarity = Annotated[float, Option(min=0, max=1, help="Of a memory's match; else the lexicon drafts.")]
GlossaryFile = Annotated[
    Path | None,
    Option(help="Term pairs in any corpus format. They become constraints where a source has them."),
]
HardConstraints = Annotated[bool, Option("--hard-constraints", help="Never delete or split a constraint.")]
EosPenalty = Annotated[float | None, Option(help="Higher inserts more. Default: tuned in training.")]
Arithmetic = Annotated[Precision | None, Option(help="Default: the model's. Lower is faster on many CPUs.")]
MaxRounds = Annotated[int | None, Option(min=0, help="Of editing. Default: 10.")]


def translate(
    model: Model,
    input: Input = None,
    output: Output = None,
    draft: Draft = "lexicon",
    memory: Memory = None,
    min_similarity: MinSimilarity = MIN_SIMILARITY,
    glossary: GlossaryFile = None,
    hard_constraints: HardConstraints = False,
    eos_penalty: EosPenalty = None,
    max_rounds: MaxRounds = None,
    show_edits: Annotated[bool, Option("--show-edits", help="Print each round's edits on stderr.")] = False,
    batch_size: BatchSize = EditorTranslator.batch_size,
    format: Annotated[
        Literal["text", "jsonl", "html"], Option(help="html shows the rounds of edits.")
    ] = "text",
    device: Device = None,
    precision: Arithmetic = None,
    encoding: Encoding = ReadOptions.encoding,
    overwrite: Overwrite = False,
) -> None:
    """Translate lines of text, or JSON Lines.

    A JSON line is {"source": "...", "draft": "...", "constraints": ["..."]}. Only the source is required.
    """
    with open_output(output, overwrite) as file:
        translator = _translator(
            *(model, device, precision, memory, min_similarity, glossary, encoding),
            draft=draft,
            hard_constraints=hard_constraints,
            eos_penalty=eos_penalty,
            max_rounds=max_rounds,
            batch_size=1 if input is None and sys.stdin.isatty() else batch_size,  # answer each typed line
        )
        results = translator.stream(read_drafted_segments(input, encoding))
        shown = _showing_edits(results) if show_edits else results
        if format == "html":
            file.write(explanation_of(shown, *translator.languages).to_html())
            return
        write_translations(
            (Translation(each.source, [Candidate(each.text, each.score)]) for each in shown), file, format
        )


def evaluate(
    model: Model,
    corpora: Corpora,
    draft: Draft = "lexicon",
    memory: Memory = None,
    min_similarity: MinSimilarity = MIN_SIMILARITY,
    glossary: GlossaryFile = None,
    hard_constraints: HardConstraints = False,
    eos_penalty: EosPenalty = None,
    max_rounds: MaxRounds = None,
    tokenize: Tokenize = None,
    device: Device = None,
    precision: Arithmetic = None,
    encoding: Encoding = ReadOptions.encoding,
    columns: Columns = None,
    split: Split = None,
    subset: Subset = None,
    as_json: Json = False,
) -> None:
    """Report BLEU, rounds and time per sentence."""
    translator = _translator(
        *(model, device, precision, memory, min_similarity, glossary, encoding),
        draft=draft,
        hard_constraints=hard_constraints,
        eos_penalty=eos_penalty,
        max_rounds=max_rounds,
    )
    pairs = list(iter_pairs(corpora, *translator.languages, ReadOptions(encoding, columns, split, subset)))
    report = evaluation.evaluate(translator, pairs, tokenize)
    print(json.dumps(asdict(report), indent=2) if as_json else report)


def _translator(
    model: str,
    device: str | None,
    precision: Precision | None,
    memory: list[str] | None,
    min_similarity: float,
    glossary: Path | None,
    encoding: str,
    **options: Any,
) -> EditorTranslator:
    translator = EditorTranslator.from_pretrained(model, device, precision)
    if memory:
        pairs = iter_pairs(memory, *translator.languages, ReadOptions(encoding))
        options["memory"] = TranslationMemory(translator.tokenizer, pairs, min_similarity)
    if glossary:
        options["glossary"] = Glossary(iter_pairs(glossary, *translator.languages, ReadOptions(encoding)))
    return replace(translator, **options)


def _showing_edits(results: Iterable[Result]) -> Iterator[Result]:
    for result in results:
        rounds = [f"round {number}: {edits}" for number, edits in enumerate(result.rounds, 1)]
        print(f"source: {result.source}", f"draft: {result.draft}", *rounds, "", sep="\n", file=sys.stderr)
        yield result
