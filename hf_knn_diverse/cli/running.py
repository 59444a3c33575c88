"""How both commands start, log and fail."""

import atexit
import gc
import logging
import os
import signal
import sys
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from hf_knn_diverse.errors import UserError

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class StrictCommand(TyperCommand):
    """A command that refuses an option given twice, where the parser would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for option, count in Counter(given).items():
            if count > 1 and not option.multiple and (not option.is_flag or option.secondary_opts):
                raise UserError(
                    f"{option.opts[0]} is given {count} times, and takes one value. Give it once."
                )
        return super().parse_args(ctx, args)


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
    previous = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # tidies files
    # Importing torch and transformers makes a million objects that live to the end. Collecting garbage
    # among them would take a quarter of a short command's time, partly at exit.
    thresholds = gc.get_threshold()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(_skip_last_collection)
    try:
        app()
    except (UserError, OSError) as error:
        sys.exit(f"Error: {_message(error)}")
    finally:
        signal.signal(signal.SIGTERM, previous)
        gc.set_threshold(*thresholds)


def _skip_last_collection() -> None:
    """Triton, which torch imports, would report the uncollected objects as leaks. So stderr ends here."""
    sys.stdout.flush()
    gc.freeze()
    with Path(os.devnull).open("wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)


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
