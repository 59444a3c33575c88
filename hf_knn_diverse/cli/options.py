"""Arguments and options that several commands share."""

import functools
import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from hf_knn_diverse.corpus import ReadOptions, iter_pairs
from hf_knn_diverse.datastore import hub
from hf_knn_diverse.datastore.files.manifest import Manifest
from hf_knn_diverse.presets import PRESETS
from hf_knn_diverse.settings import Precision, Settings
from hf_knn_diverse.signatures import parameters_of
from hf_knn_diverse.text import Pair

Corpora = Annotated[
    list[str],
    typer.Argument(
        metavar="CORPUS...",
        help="A file (TMX, XLIFF, PO, MO, TS, CSV, TSV, xlsx, JSON Lines, Parquet), a resource file that has "
        "a translated twin, the prefix of aligned text (train for train.en and train.de), a saved dataset "
        "or a Hub dataset id.",
    ),
]
SourceLang = Annotated[str, typer.Option(help="The language to translate from, such as en or en-US.")]
TargetLang = Annotated[str, typer.Option(help="The language to translate into, such as de or pt-BR.")]

Encoding = Annotated[str, typer.Option(help="The encoding of text, CSV, TSV and JSON Lines files.")]
Columns = Annotated[
    str | None,
    typer.Option(
        metavar="SOURCE,TARGET", help="The two columns to read, by name or number. Default: by their headers."
    ),
]
Split = Annotated[str | None, typer.Option(help="The split of a dataset. Default: its only one, or train.")]
Subset = Annotated[str | None, typer.Option(help="The configuration of a Hub dataset, such as de-en.")]

Input = Annotated[Path | None, typer.Option("--input", "-i", help="The file to read. Default: stdin.")]
Output = Annotated[Path | None, typer.Option("--output", "-o", help="The file to write. Default: stdout.")]
InputOrFolder = Annotated[
    Path | None, typer.Option("--input", "-i", help="A file or a folder. Default: stdin.")
]
OutputOrFolder = Annotated[Path | None, typer.Option("--output", "-o", help="The same. Default: stdout.")]
Include = Annotated[
    list[str] | None,
    typer.Option(metavar="GLOB", help="Of a folder, only such files, as in '*.po'. Repeatable."),
]
RefillFuzzy = Annotated[bool, typer.Option("--refill-fuzzy", help="Also redo the entries marked as fuzzy.")]
ReportFile = Annotated[
    Path | None, typer.Option(help="Write each segment's match, confidence and flags to this JSON file.")
]
GlossaryFile = Annotated[Path | None, typer.Option(help="Terms to use, in TBX or any corpus format.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]

Store = Annotated[str, typer.Argument(metavar="STORE", help="A store's folder or Hub id.")]
LocalStore = Annotated[Path, typer.Argument(metavar="STORE", help="A store's folder.")]
Revision = Annotated[str | None, typer.Option(help="The branch, tag or commit of a store on the Hub.")]
Device = Annotated[str | None, typer.Option(help="Such as cpu or cuda:1. Default: a GPU if there is one.")]

Model = Annotated[str | None, typer.Option(help="A model to use alone, or where the store's model is now.")]
PrecisionOption = Annotated[Precision | None, typer.Option(help="Faster, and slightly different results.")]
Preset = Annotated[str | None, typer.Option(help=f"The paper's settings: {', '.join(PRESETS)}.")]
Diversity = Annotated[float | None, typer.Option(help=f"From 0 to 1. Default: {Settings.diversity}.")]
Count = Annotated[int, typer.Option("-n", "--n", help="Candidates for each segment.")]


Command = Callable[..., None]


def with_options(
    name: str, make: Callable[..., object], lazily: bool = False
) -> Callable[[Command], Command]:
    """Give a command the parameters of `make` in place of `name`, which receives its result or its call."""

    def decorate(command: Command) -> Command:
        shared, own = (parameters_of(each) for each in (make, command))

        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            call = functools.partial(make, **{each: arguments[each] for each in shared})
            given = {each: arguments[each] for each in own if each != name}
            command(**given, **{name: call if lazily else call()})

        merged = {
            each.name: each.replace(kind=each.KEYWORD_ONLY)
            for parameter in own.values()
            for each in (shared.values() if parameter.name == name else [parameter])
        }
        vars(run)["__signature__"] = inspect.Signature(list(merged.values()))
        run.__annotations__ = {key: each.annotation for key, each in merged.items()}
        return run

    return decorate


def _read_options(
    encoding: Encoding = ReadOptions.encoding,
    columns: Columns = None,
    split: Split = None,
    subset: Subset = None,
) -> ReadOptions:
    return ReadOptions(encoding, columns, split, subset)


reads_corpora = with_options("reading", _read_options)


def pairs_for(store: str | Path, corpora: list[str], reading: ReadOptions) -> Iterator[Pair]:
    """The corpora in a store's languages. Only its manifest is read, so that bad input fails early."""
    task = Manifest.read(hub.locate(store, manifest_only=True)).task
    return iter_pairs(corpora, task.source_lang, task.target_lang, reading)


def given_settings(arguments: dict[str, Any]) -> dict[str, Any]:
    """The arguments that the user gave and that name a setting."""
    names = {"preset", "tuned", *Settings.__dataclass_fields__}
    return {name: value for name, value in arguments.items() if name in names and value is not None}
