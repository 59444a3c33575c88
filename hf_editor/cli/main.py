"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import functools
from collections.abc import Callable
from typing import Any

from hf_editor.cli.model import lexicon, push
from hf_editor.cli.training import distill, train
from hf_editor.cli.translation import evaluate, translate
from hf_knn_diverse.cli.running import StrictCommand, new_app, run


def _with_transformers(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def start(**arguments: Any) -> None:
        from transformers.utils.logging import disable_progress_bar

        import hf_editor.auto_classes  # noqa: F401

        disable_progress_bar()  # one for every checkpoint that is saved or loaded
        command(**arguments)

    return start


app = new_app("Train and run EDITOR, a translation model that edits a draft.")
for command in (train, translate, evaluate, lexicon, distill, push):
    app.command(cls=StrictCommand)(_with_transformers(command))


def main() -> None:
    run(app)


if __name__ == "__main__":  # accelerate launch -m hf_editor.cli.main
    main()
