"""`hf-editor lexicon` and `hf-editor push`."""

import csv
from pathlib import Path
from typing import Annotated

import typer

from hf_editor.cli.options import Model
from hf_knn_diverse.cli.options import Output, Overwrite
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.writing import open_output


def lexicon(model: Model, output: Output = None, overwrite: Overwrite = False) -> None:
    """Print the lexicon as TSV, surest entries first. A word's first subword starts with a space."""
    from hf_editor.translator import EditorTranslator

    translator = EditorTranslator.from_pretrained(model, "cpu")
    if not translator.is_editor:
        raise UserError(f"{model} is an autoregressive baseline, which has no lexicon. Give an EDITOR.")
    spell = translator.tokenizer.convert_ids_to_tokens
    entries = sorted(translator.tokenizer.lexicon.items(), key=lambda item: -item[1].correlation)
    with open_output(output, overwrite) as file:
        table = csv.writer(file, "excel-tab", lineterminator="\n")
        table.writerow([*translator.languages, "correlation", "share"])
        table.writerows([*entry, "", ""] for entry in translator.tokenizer.dictionary.items() if entry[1])
        for source, entry in entries:
            table.writerow(
                [spell(source), spell(entry.target), f"{entry.correlation:.3f}", f"{entry.share:.3f}"]
            )


def push(
    folder: Annotated[Path, typer.Argument(metavar="MODEL", help="A folder that train wrote.")],
    repo_id: Annotated[str, typer.Argument(metavar="REPO", help="Such as user/my-editor.")],
    public: Annotated[bool, typer.Option("--public", help="Make a new repository public.")] = False,
) -> None:
    """Upload a model with its tokenizer, code and model card to the Hub."""
    from hf_editor.hub import push_folder

    print(push_folder(folder, repo_id, private=not public))
