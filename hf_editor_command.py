"""The entry point of `hf-editor`.

Importing `hf_editor` registers its Auto classes, which takes seconds that `--help` should not. So the package
is put in place here without running its `__init__`, and a command registers the classes when it starts work.
"""

import importlib.util
import sys


def main() -> None:
    if package := importlib.util.find_spec("hf_editor"):
        sys.modules.setdefault(package.name, importlib.util.module_from_spec(package))
    importlib.import_module("hf_editor.cli.main").main()
