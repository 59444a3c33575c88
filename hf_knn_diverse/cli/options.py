"""Arguments and options that several commands share.

A command takes the reading options and passes them on as one value:

    def build(corpora: Corpora, source_lang: SourceLang, target_lang: TargetLang,
              encoding: Encoding = ReadOptions.encoding, columns: Columns = None,
              split: Split = None, subset: Subset = None) -> None:
        pairs = iter_pairs(corpora, source_lang, target_lang, ReadOptions(encoding, columns, split, subset))
"""

from pathlib import Path
from typing import Annotated

import typer

Corpora = Annotated[
    list[str],
    typer.Argument(
        metavar="CORPUS...",
        help="A file (TMX, XLIFF, PO, MO, CSV, TSV, xlsx, JSON Lines, Parquet), the prefix of aligned text "
        "(train for train.en and train.de), a saved dataset or a Hub dataset id.",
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
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
