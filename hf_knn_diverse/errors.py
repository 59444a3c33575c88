"""The errors that a user can fix."""

import importlib
from types import ModuleType


class UserError(ValueError):
    """Bad input or settings. The message names the cause and the fix."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(f'This needs {module}. Run: pip install "hf-knn-diverse[{extra}]"') from error
