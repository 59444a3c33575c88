"""The entry point."""

from transformers.utils.logging import disable_progress_bar

from hf_editor.cli.model import lexicon, push
from hf_editor.cli.training import distill, train
from hf_editor.cli.translation import evaluate, translate
from hf_knn_diverse.cli.running import new_app, run

app = new_app("Train and run EDITOR, a translation model that edits a draft.")
for command in (train, translate, evaluate, lexicon, distill, push):
    app.command()(command)


def main() -> None:
    disable_progress_bar()  # one for every checkpoint that is saved or loaded
    run(app)


if __name__ == "__main__":  # accelerate launch -m hf_editor.cli.main
    main()
