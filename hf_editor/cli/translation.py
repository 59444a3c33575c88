"""`hf-editor translate` and `hf-editor evaluate`."""

import json
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from hf_editor.cli.loading import Load, with_translator_options
from hf_editor.cli.options import BatchSize, Tokenize
from hf_editor.segments import read_drafted_segments
from hf_editor.settings import BATCH_SIZE
from hf_knn_diverse.cli import options
from hf_knn_diverse.cli.translating import Job
from hf_knn_diverse.corpus import ReadOptions, iter_pairs
from hf_knn_diverse.corpus.entries import DEFAULT_OPTIONS
from hf_knn_diverse.documents.filling import is_document
from hf_knn_diverse.files.writing import open_output

if TYPE_CHECKING:
    from hf_editor.translator import Result


@with_translator_options
def translate(
    load: Load,
    input: options.Input = None,
    output: options.Output = None,
    show_edits: Annotated[bool, Option("--show-edits", help="Print each round's edits on stderr.")] = False,
    batch_size: BatchSize = BATCH_SIZE,
    format: Annotated[
        Literal["text", "jsonl", "html"], Option(help="html shows the rounds of edits.")
    ] = "text",
    encoding: options.Encoding = ReadOptions.encoding,
    overwrite: options.Overwrite = False,
) -> None:
    """Translate lines of text or JSON Lines, or fill a PO or XLIFF file.

    A JSON line is {"source": "...", "draft": "...", "constraints": ["..."]}. Only the source is required.
    """
    from hf_editor.documents import as_translations, translate_entries
    from hf_editor.explanation import explanation_of

    job = Job(input, output, encoding, overwrite)
    job.check(None if format == "text" else format)
    is_typed = input is None and sys.stdin.isatty()  # then each line gets its answer at once
    translator = replace(load(), batch_size=1 if is_typed else batch_size, keep_going=format != "html")

    def results(segments: Iterable[Any]) -> Iterable["Result"]:
        return _showing_edits(translator.stream(segments)) if show_edits else translator.stream(segments)

    if format == "html":
        with open_output(output, overwrite) as file:
            file.write(
                explanation_of(
                    results(read_drafted_segments(input, encoding)), *translator.languages
                ).to_html()
            )
        return
    config = translator.model.config
    job.run(
        (lambda texts: translate_entries(results, texts, config.target_lang or ""))
        if is_document(input)
        else (lambda segments: as_translations(results(segments))),
        translator.recipe(),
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


def _showing_edits(results: Iterable["Result"]) -> Iterator["Result"]:
    for result in results:
        rounds = [f"round {number}: {edits}" for number, edits in enumerate(result.rounds, 1)]
        print(f"source: {result.source}", f"draft: {result.draft}", *rounds, "", sep="\n", file=sys.stderr)
        yield result
