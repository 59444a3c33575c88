"""The `translate` command."""

import logging
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from hf_knn_diverse.cli import options
from hf_knn_diverse.corpus import ReadOptions, fill_document
from hf_knn_diverse.distributed import is_main_process, process_device, workers
from hf_knn_diverse.documents.candidates import OutputFormat, write_translations
from hf_knn_diverse.documents.filling import is_document
from hf_knn_diverse.documents.lines import read_segments
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.writing import open_output
from hf_knn_diverse.results import Translation
from hf_knn_diverse.settings import Search, Settings

if TYPE_CHECKING:
    from hf_knn_diverse.datastore.store import Datastore

logger = logging.getLogger(__name__)


def translate(
    store: Annotated[str | None, typer.Option("--store", help="A store's folder or Hub id.")] = None,
    input: options.Input = None,
    output: options.Output = None,
    n: options.Count = Settings.n,
    format: Annotated[
        OutputFormat | None, typer.Option(help="Default: text for one candidate, else jsonl.")
    ] = None,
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
    """Translate lines, or fill a PO or XLIFF file.

    Lines are plain text or JSON Lines, with one segment each.
    """
    given = options.given_settings(locals())
    if not store and not model:
        raise UserError("Give --store, or --model with --source-lang and --target-lang.")
    if is_main_process():
        options.check_files(input, output, overwrite)
    if input and is_document(input) and format:
        raise UserError("A PO or XLIFF file is written in its own format. Leave out --format.")
    if not input and sys.stdin.isatty():
        given.setdefault("batch_size", 1)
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
    pipeline = translator.pipeline(translator.settings(**given))
    with workers(pipeline.translate_window) as map_windows:
        if not is_main_process():
            return

        def translations(sources: Iterable[str]) -> Iterator[Translation]:
            return _reported(pipeline(sources, map_windows), translator.store)

        if input and is_document(input):
            languages = {
                "source_lang": translator.task.source_lang,
                "target_lang": translator.task.target_lang,
            }
            fill_document(input, output, translations, overwrite=overwrite, **languages)
            return
        with open_output(output, overwrite) as file:
            format = format or (OutputFormat.TEXT if n == 1 else OutputFormat.JSONL)
            write_translations(translations(read_segments(input, encoding)), file, format)


def _reported(translations: Iterable[Translation], store: "Datastore | None") -> Iterator[Translation]:
    """Passes them on with a progress bar, and then says what was stored already, unreadable or doubtful."""
    from tqdm import tqdm

    unknown: Counter[str] = Counter()
    cut_off, flagged = [], []
    stored = 0
    hidden = True if sys.stdout.isatty() else None
    for number, translation in enumerate(
        tqdm(translations, unit=" segments", leave=False, disable=hidden), 1
    ):
        unknown.update(translation.unknown_characters)
        stored += bool(store and store.targets_of(translation.source))
        if any(candidate.truncated for candidate in translation.candidates):
            cut_off.append(number)
        if flags := translation.candidates[0].flags:
            flagged.append(f"{number} ({', '.join(flags)})")
        yield translation
    if stored:
        logger.info("Segments that are in the store: %s. Leave them out of a test set.", f"{stored:,}")
    if unknown:
        counts = ", ".join(f"{character!r} in {count:,}" for character, count in unknown.most_common(20))
        logger.warning(
            "The model dropped characters that it cannot read. Check the source language. Segments: %s.",
            counts,
        )
    if flagged:
        logger.warning(
            "Translations that may not say what their source says: %s, first %s. Check them.",
            f"{len(flagged):,}",
            ", ".join(flagged[:10]),
        )
    if cut_off:
        logger.warning(
            "A candidate hit the length limit in %s segments, first in %s. Raise it with --max-new-tokens.",
            f"{len(cut_off):,}",
            ", ".join(map(str, cut_off[:10])),
        )
