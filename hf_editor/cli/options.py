"""Arguments and options that several commands share."""

from typing import Annotated

import typer

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A folder that train wrote, or a Hub id.")]
BatchSize = Annotated[int, typer.Option(min=1, help="Sentences at a time.")]
Tokenize = Annotated[
    str | None, typer.Option(help="BLEU's tokenizer, such as none or char. Default: the target language's.")
]
