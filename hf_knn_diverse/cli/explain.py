"""The `explain` command."""

from typing import Annotated

import typer

from hf_knn_diverse.cli.options import Encoding, Input, Output, Overwrite
from hf_knn_diverse.cli.store import Device, Revision
from hf_knn_diverse.cli.translate import Count, Diversity, Model, given_settings
from hf_knn_diverse.corpus import ReadOptions, open_output, read_segments


def explain(
    store: Annotated[str, typer.Option("--store", help="A store's folder or Hub id.")],
    input: Input = None,
    output: Output = None,
    n: Count = 5,
    diversity: Diversity = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write the page's data instead.")] = False,
    model: Model = None,
    device: Device = None,
    revision: Revision = None,
    encoding: Encoding = ReadOptions.encoding,
    overwrite: Overwrite = False,
) -> None:
    """Write an HTML page of how each segment's candidates differ, and which stored pairs support them."""
    options = given_settings(locals())
    with open_output(output, overwrite) as file:
        from hf_knn_diverse import DiverseTranslator, explain

        translator = DiverseTranslator.from_pretrained(store, model=model, revision=revision, device=device)
        explanation = explain(translator, read_segments(input, encoding), **options)
        file.write(explanation.to_json() if as_json else explanation.to_html())
