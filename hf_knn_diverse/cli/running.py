"""How both commands start, log and fail."""

import logging
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from hf_knn_diverse.errors import UserError


def new_app(description: str) -> typer.Typer:
    """A Typer app with plain help, plain tracebacks and --version."""
    return typer.Typer(
        callback=_options,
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
        sys.exit(f"Error: {_message(error)}")


def _message(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(version("hf-knn-diverse"))
        raise typer.Exit


def _options(
    _version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """The options that come before a command. Typer reads them from this signature."""
