"""The `explain` command."""

from collections.abc import Iterable
from typing import Annotated

import typer

from hf_knn_diverse.cli import options
from hf_knn_diverse.cli.translating import Job
from hf_knn_diverse.corpus import ReadOptions
from hf_knn_diverse.corpus.glossaries import read_glossary
from hf_knn_diverse.documents.drafts import Filling
from hf_knn_diverse.documents.filling import is_document, untranslated_entries
from hf_knn_diverse.documents.lines import read_segments
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.reading import input_name
from hf_knn_diverse.files.writing import open_output


def explain(
    store: Annotated[str, typer.Option("--store", help="A store's folder or Hub id.")],
    input: options.Input = None,
    output: options.Output = None,
    n: options.Count = 5,
    diversity: options.Diversity = None,
    glossary: options.GlossaryFile = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write the page's data instead.")] = False,
    model: options.Model = None,
    device: options.Device = None,
    revision: options.Revision = None,
    encoding: options.Encoding = ReadOptions.encoding,
    overwrite: options.Overwrite = False,
) -> None:
    """Show how candidates differ, and which pairs support them.

    Writes an HTML page for some lines, or for the untranslated entries of a file.
    """
    given = options.given_settings(locals())
    if input and input.is_dir():
        raise UserError(f"{input} is a folder. Give one file.")
    Job(input, output, encoding, overwrite).check()
    from hf_knn_diverse import explain
    from hf_knn_diverse.translator import DiverseTranslator

    translator = DiverseTranslator.from_pretrained(store, model=model, revision=revision, device=device)
    task = translator.task
    if glossary:
        given["glossary"] = read_glossary(glossary, task.source_lang, task.target_lang, ReadOptions(encoding))
    sources: Iterable[str] = read_segments(input, encoding)
    if input and is_document(input):
        sources = untranslated_entries(
            Filling(input, source_lang=task.source_lang, target_lang=task.target_lang, encoding=encoding)
        )
    explanation = explain(translator, sources, **given)
    if not explanation.segments:
        raise UserError(
            f"{input_name(input)} has nothing to translate. Give a line, or an untranslated entry."
        )
    with open_output(output, overwrite) as file:
        file.write(explanation.to_json() if as_json else explanation.to_html())
