"""The `serve` command."""

import logging
from functools import partial
from typing import Annotated

import typer

from hf_knn_diverse.cli import options
from hf_knn_diverse.errors import UserError, import_extra


def serve(
    stores: Annotated[list[str], typer.Argument(metavar="STORE...", help="One for each language pair.")],
    host: Annotated[str, typer.Option(help="Any but a loopback address needs an API key.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65_535)] = 5000,
    api_key: Annotated[
        str | None,
        typer.Option(envvar="KNN_DIVERSE_API_KEY", help="Clients must send it. /suggest needs one."),
    ] = None,
    model: options.Model = None,
    precision: options.PrecisionOption = None,
    device: options.Device = None,
) -> None:
    """Answer LibreTranslate's API, for Weblate, OmegaT and other tools."""
    uvicorn, _ = (import_extra(name, "serve") for name in ("uvicorn", "fastapi"))
    from hf_knn_diverse.server.access import is_loopback

    if not api_key and not is_loopback(host):
        raise UserError(f"Other machines could reach {host}. Set KNN_DIVERSE_API_KEY, or give --api-key.")
    from hf_knn_diverse.server.app import create_app
    from hf_knn_diverse.translator import DiverseTranslator

    load = partial(DiverseTranslator.from_pretrained, model=model, device=device, precision=precision)
    app = create_app(list(map(load, stores)), api_key)
    logging.getLogger("hf_knn_diverse.datastore").setLevel(logging.ERROR)  # its warnings quote pairs
    uvicorn.run(app, host=host, port=port, access_log=False, proxy_headers=False)  # a query may hold text
