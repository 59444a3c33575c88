"""The `translate` command."""

import sys
from typing import Annotated

import typer

from hf_knn_diverse.cli import options
from hf_knn_diverse.cli.translating import Job
from hf_knn_diverse.corpus import ReadOptions
from hf_knn_diverse.corpus.glossaries import read_glossary
from hf_knn_diverse.distributed import is_main_process, process_device, workers
from hf_knn_diverse.documents.candidates import OutputFormat
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.settings import Search, Settings


def translate(
    store: Annotated[str | None, typer.Option("--store", help="A store's folder or Hub id.")] = None,
    input: options.InputOrFolder = None,
    output: options.OutputOrFolder = None,
    n: options.Count = Settings.n,
    format: Annotated[
        OutputFormat | None, typer.Option(help="Default: text for one candidate, else jsonl.")
    ] = None,
    glossary: options.GlossaryFile = None,
    include: options.Include = None,
    refill_fuzzy: options.RefillFuzzy = False,
    report: options.ReportFile = None,
    diversity: options.Diversity = None,
    rerank: Annotated[
        str | None, typer.Option(help="mbr puts the candidate most like the others first.")
    ] = None,
    model: options.Model = None,
    source_lang: Annotated[str | None, typer.Option(help="Without a store: the language to read.")] = None,
    target_lang: Annotated[str | None, typer.Option(help="Without a store: the language to write.")] = None,
    template: Annotated[str | None, typer.Option(help="Without a store: the input, with {source}.")] = None,
    search: Annotated[Search | None, typer.Option(help=f"Default: {Settings.search}.")] = None,
    beams: Annotated[
        int | None, typer.Option(help="Hypotheses to keep. 1 is fastest. Default: by n.")
    ] = None,
    groups: Annotated[int | None, typer.Option(help="For --search groups. Default: one per beam.")] = None,
    diversity_penalty: Annotated[
        float | None, typer.Option(help=f"For --search groups. Default: {Settings.diversity_penalty}.")
    ] = None,
    top_p: Annotated[
        float | None, typer.Option(help=f"For --search sample. Default: {Settings.top_p}.")
    ] = None,
    sampling_temperature: Annotated[
        float | None, typer.Option(help="For --search sample. Default: 1.")
    ] = None,
    length_penalty: Annotated[
        float | None, typer.Option(help="The power of the length in a score. Default: 1.")
    ] = None,
    examples: Annotated[int | None, typer.Option(help="Stored pairs in a language model's prompt.")] = None,
    k: Annotated[int | None, typer.Option("-k", "--k", help=f"Neighbours. Default: {Settings.k}.")] = None,
    weight: Annotated[float | None, typer.Option(help="The store's share. Default: calibrated.")] = None,
    temperature: Annotated[float | None, typer.Option(help="Divides distances. Default: calibrated.")] = None,
    perturbation: Annotated[
        str | None, typer.Option(help="static:MEAN,STD, adaptive:MEAN_SCALE,STD_SCALE or randomized:RATIO.")
    ] = None,
    uniquify: Annotated[bool | None, typer.Option(help="Count only a token's nearest neighbour.")] = None,
    preset: options.Preset = None,
    tuned: Annotated[bool | None, typer.Option(help="Use the settings that tune saved. Default: on.")] = None,
    seed: Annotated[
        int | None, typer.Option(help=f"For perturbations and sampling. Default: {Settings.seed}.")
    ] = None,
    keep_placeholders: Annotated[bool | None, typer.Option(help="Match the source's. Default: on.")] = None,
    number_arguments: Annotated[
        bool | None,
        typer.Option(help="Allow %2$s ... %1$s, unless a PO entry's format lacks it. Default: on."),
    ] = None,
    keep_meaning: Annotated[
        bool | None,
        typer.Option(help="Let the source overrule the store. Default: on, but for the paper's rule."),
    ] = None,
    split_sentences: Annotated[
        bool | None, typer.Option(help="Translate a paragraph sentence by sentence. Default: on.")
    ] = None,
    exact_matches: Annotated[
        bool | None, typer.Option(help="Put a stored translation first. Default: on.")
    ] = None,
    max_new_tokens: Annotated[int | None, typer.Option(help="Default: follows the source's length.")] = None,
    batch_size: Annotated[
        int | None, typer.Option(help="Segments at once. 1 answers each line at once.")
    ] = None,
    precision: options.PrecisionOption = None,
    share_states: Annotated[
        bool | None, typer.Option(help="Let nearly equal beams share their work. Default: in int8.")
    ] = None,
    device: options.Device = None,
    revision: options.Revision = None,
    encoding: options.Encoding = ReadOptions.encoding,
    overwrite: options.Overwrite = False,
) -> None:
    """Translate lines, a file in its own format, or a folder of such files.

    Lines are plain text or JSON Lines, with one segment each. The formats are PO, XLIFF, Qt TS, Android
    resources, JSON, ARB, Apple strings, Java properties, Markdown and SRT.
    """
    given = options.given_settings(locals())
    if not store and not model:
        raise UserError("Give --store, or --model with --source-lang and --target-lang.")
    job = Job(input, output, encoding, overwrite, report, refill_fuzzy, include or ())
    if is_main_process():
        job.check(format)
    if not input and sys.stdin.isatty():
        given.setdefault("batch_size", 1)
    from hf_knn_diverse.models.loading import fingerprint
    from hf_knn_diverse.translator import DiverseTranslator

    translator = DiverseTranslator.from_pretrained(
        store,
        model=model,
        revision=revision,
        device=process_device() or device,
        source_lang=source_lang,
        target_lang=target_lang,
        template=template,
        precision=precision,
    )
    task, opened = translator.task, translator.store
    if glossary:
        given["glossary"] = read_glossary(glossary, task.source_lang, task.target_lang, ReadOptions(encoding))
    settings = translator.settings(**given, keep_going=True)
    pipeline = translator.pipeline(settings)
    with workers(pipeline.translate_window) as map_windows:
        if is_main_process():
            job.run(
                lambda sources: pipeline(sources, map_windows),
                repr(
                    (settings, task, precision, opened.manifest if opened else fingerprint(translator.model))
                ),
                (task.source_lang, task.target_lang),
                format or (OutputFormat.TEXT if n == 1 else OutputFormat.JSONL),
            )
