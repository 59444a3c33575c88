"""The options that make a translator, which `translate` and `evaluate` share."""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from hf_editor.cli.options import Device, Model
from hf_editor.settings import MIN_SIMILARITY, DraftKind
from hf_knn_diverse.cli.options import Encoding
from hf_knn_diverse.corpus import Pair, ReadOptions, iter_pairs
from hf_knn_diverse.settings import Precision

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
    glossary: Annotated[
        Path | None,
        Option(help="Term pairs in any corpus format. They become constraints where a source has them."),
    ] = None,
    hard_constraints: Annotated[
        bool, Option("--hard-constraints", help="Never delete or split a constraint.")
    ] = False,
    eos_penalty: Annotated[
        float | None, Option(help="Higher inserts more. Default: tuned in training.")
    ] = None,
    max_rounds: Annotated[int | None, Option(min=0, help="Of editing. Default: 10.")] = None,
    device: Device = None,
    precision: Annotated[
        Precision | None, Option(help="Default: the model's. Lower is faster on many CPUs.")
    ] = None,
    encoding: Encoding = ReadOptions.encoding,
) -> "EditorTranslator":
    from hf_editor.glossary import Glossary
    from hf_editor.memory import TranslationMemory
    from hf_editor.translator import EditorTranslator

    translator = EditorTranslator.from_pretrained(model, device, precision)

    def read(corpora: list[str] | Path) -> Iterator[Pair]:
        return iter_pairs(corpora, *translator.languages, ReadOptions(encoding))

    return replace(
        translator,
        draft=draft or ("memory" if memory else "lexicon"),
        memory=TranslationMemory(translator.tokenizer, read(memory), min_similarity) if memory else None,
        glossary=Glossary(read(glossary)) if glossary else None,
        hard_constraints=hard_constraints,
        eos_penalty=eos_penalty,
        max_rounds=max_rounds,
    )


def with_translator_options(command: Callable[..., None]) -> Callable[..., None]:
    """Put the parameters of `load_translator` in place of a command's first, which gets it ready to call."""
    shared = inspect.signature(load_translator).parameters
    _, *own = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        load = functools.partial(load_translator, **{name: arguments[name] for name in shared})
        command(load, **{each.name: arguments[each.name] for each in own})

    model, *options = shared.values()
    merged = {each.name: each.replace(kind=each.KEYWORD_ONLY) for each in (model, *own, *options)}
    vars(run)["__signature__"] = inspect.Signature(list(merged.values()))
    run.__annotations__ = {name: each.annotation for name, each in merged.items()}
    return run
