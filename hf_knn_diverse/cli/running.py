"""How both commands start, log and fail."""

import logging
import os
import sys

import typer

from hf_knn_diverse.errors import UserError


def new_app(description: str) -> typer.Typer:
    """A Typer app with plain help and plain tracebacks."""
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def run(app: typer.Typer) -> None:
    """Run a command with logs on stderr. A user's mistake ends in one message and no traceback."""
    for package in ("hf_knn_diverse", "hf_editor"):
        logger = logging.getLogger(package)
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(logging.INFO)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
