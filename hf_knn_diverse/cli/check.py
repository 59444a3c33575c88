"""The `check` command."""

from typing import Annotated

import typer

from hf_knn_diverse.cli import options
from hf_knn_diverse.errors import UserError


def check(
    model: Annotated[
        str, typer.Argument(metavar="MODEL", help="The folder or Hub id of a model or an adapter.")
    ],
    source_lang: options.SourceLang = "en",
    target_lang: options.TargetLang = "de",
    template: Annotated[str | None, typer.Option(help="The model's input, with {source} in it.")] = None,
    key_layer: Annotated[str, typer.Option(help="ffn, final, or a module's path.")] = "ffn",
    device: options.Device = None,
) -> None:
    """Confirm that a model works here, on this device.

    Checks that our engine agrees with stock generate, and that stored pairs are retrieved.
    """
    from hf_knn_diverse.experiments.self_check import self_check
    from hf_knn_diverse.models.loading import load_model

    findings = self_check(*load_model(model, device), source_lang, target_lang, template, key_layer)
    for passed, message in findings:
        print("ok    " if passed else "FAILED", message)
    if not all(passed for passed, _ in findings):
        raise UserError(f"{model} does not work correctly here. Do not rely on its translations.")
