"""The options that make a translator, which `translate` and `evaluate` share."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hf_editor.cli.options import Model
from hf_editor.settings import MIN_SIMILARITY, DraftKind
from hf_knn_diverse.cli.options import Device, Encoding, GlossaryFile, with_options
from hf_knn_diverse.corpus import ReadOptions, iter_pairs
from hf_knn_diverse.corpus.glossaries import read_glossary
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.settings import Precision
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.languages import primary_language

if TYPE_CHECKING:
    from hf_editor.translator import EditorTranslator

Load = Callable[[], "EditorTranslator"]


def load_translator(
    model: Model,
    draft: Annotated[
        DraftKind | None,
        Option(
            help="The start of a line with no draft or constraints. Default: any --memory, or the lexicon."
        ),
    ] = None,
    memory: Annotated[
        list[str] | None, Option(metavar="CORPUS", help="Pairs to draft from. Repeatable.")
    ] = None,
    min_similarity: Annotated[
        float, Option(min=0, max=1, help="Of a memory's match; else the lexicon drafts.")
    ] = MIN_SIMILARITY,
    glossary: GlossaryFile = None,
    hard_constraints: Annotated[
        bool, Option("--hard-constraints", help="Never delete or split a constraint.")
    ] = False,
    eos_penalty: Annotated[
        float | None, Option(help="Higher inserts more. Default: tuned in training.")
    ] = None,
    max_rounds: Annotated[int | None, Option(min=0, help="Of editing. Default: 10.")] = None,
    n: Annotated[int, Option("-n", min=1, help="Candidates for each segment.")] = 1,
    rescore: Annotated[
        str | None,
        Option(metavar="STORE", help="A knn-diverse store, which ranks the candidates with its model."),
    ] = None,
    device: Device = None,
    precision: Annotated[
        Precision | None, Option(help="Default: the model's. Lower is faster on many CPUs.")
    ] = None,
    encoding: Encoding = ReadOptions.encoding,
) -> EditorTranslator:
    from hf_editor.memory import TranslationMemory
    from hf_editor.translator import EditorTranslator

    translator = EditorTranslator.from_pretrained(model, device, precision)

    def read(corpora: list[str] | Path) -> Iterator[Pair]:
        return iter_pairs(corpora, *translator.languages, ReadOptions(encoding))

    scorer = None
    if rescore:
        from hf_knn_diverse import DiverseTranslator

        scorer = DiverseTranslator.from_pretrained(rescore, device=device, precision=precision)
        theirs = scorer.task.source_lang, scorer.task.target_lang
        if list(map(primary_language, theirs)) != list(map(primary_language, translator.languages)):
            raise UserError(f"The store {rescore} is for {' to '.join(theirs)}, and the model is not.")

    return replace(
        translator,
        draft=draft or ("memory" if memory else "lexicon"),
        memory=TranslationMemory(translator.tokenizer, read(memory), min_similarity) if memory else None,
        glossary=read_glossary(glossary, *translator.languages, ReadOptions(encoding)) if glossary else None,
        hard_constraints=hard_constraints,
        eos_penalty=eos_penalty,
        max_rounds=max_rounds,
        n=n,
        rescore=scorer.score if scorer else None,
    )


with_translator_options = with_options("load", load_translator, lazily=True)
