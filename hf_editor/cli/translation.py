"""`hf-editor translate` and `hf-editor evaluate`."""

import json
import sys
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Context, Option

from hf_editor.cli.loading import Load, with_translator_options
from hf_editor.cli.options import BatchSize, Tokenize
from hf_editor.segments import read_drafted_segments
from hf_editor.settings import BATCH_SIZE
from hf_knn_diverse.cli import options
from hf_knn_diverse.cli.translating import Job
from hf_knn_diverse.corpus import ReadOptions, iter_pairs
from hf_knn_diverse.corpus.entries import DEFAULT_OPTIONS
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.writing import open_output

if TYPE_CHECKING:
    from hf_editor.translator import Result


@with_translator_options
def translate(
    context: Context,
    load: Load,
    input: options.InputOrFolder = None,
    output: options.OutputOrFolder = None,
    include: options.Include = None,
    refill_fuzzy: options.RefillFuzzy = False,
    report: options.ReportFile = None,
    show_edits: Annotated[bool, Option("--show-edits", help="Print each round's edits on stderr.")] = False,
    batch_size: BatchSize = BATCH_SIZE,
    format: Annotated[
        Literal["text", "jsonl", "nbest", "html"],
        Option(help="text has the best candidate, and html shows its rounds of edits."),
    ] = "text",
    encoding: options.Encoding = ReadOptions.encoding,
    overwrite: options.Overwrite = False,
) -> None:
    """Translate lines of text or JSON Lines, a file in its own format, or a folder of such files.

    A JSON line is {"source": "...", "draft": "...", "constraints": ["..."]}. Only the source is required.
    """
    from hf_editor.documents import EditedSentences, translations_of
    from hf_editor.explanation import explanation_of

    job = Job(input, output, encoding, overwrite, report, refill_fuzzy, include or ())
    job.check(None if format == "text" else format)
    if report and format == "html":
        raise UserError("--report does not go with --format html. Leave one of them out.")
    is_typed = input is None and sys.stdin.isatty()  # then each line gets its answer at once
    translator = replace(load(), batch_size=1 if is_typed else batch_size)
    observe = _show_edits if show_edits else lambda _: None
    if format == "html":
        from hf_knn_diverse.page.rendering import one_page_of

        results = one_page_of(
            x for x in translator.stream(read_drafted_segments(input, encoding)) if x.source.strip()
        )
        for result in results:
            observe(result)
        with open_output(output, overwrite) as file:
            file.write(explanation_of(results, *translator.languages).to_html())
        return
    config, translate = (
        translator.model.config,
        partial(translations_of, EditedSentences(translator, observe)),
    )
    job.run(
        translate,
        f"{translator.recipe()} {context.params['rescore']}",
        (config.source_lang, config.target_lang),
        format,
        read_drafted_segments,
    )


@with_translator_options
@options.reads_corpora
def evaluate(
    load: Load,
    corpora: options.Corpora,
    tokenize: Tokenize = None,
    reading: ReadOptions = DEFAULT_OPTIONS,
    as_json: options.Json = False,
) -> None:
    """Report BLEU, rounds and time per sentence."""
    from hf_editor import evaluation

    translator = load()
    pairs = list(iter_pairs(corpora, *translator.languages, reading))
    report = evaluation.evaluate(translator, pairs, tokenize)
    print(json.dumps(asdict(report), indent=2) if as_json else report)


def _show_edits(result: Result) -> None:
    rounds = [f"round {number}: {edits}" for number, edits in enumerate(result.rounds, 1)]
    print(f"source: {result.source}", f"draft: {result.draft}", *rounds, "", sep="\n", file=sys.stderr)
