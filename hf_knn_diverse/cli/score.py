"""The `score` command."""

import json
import logging
import math
from pathlib import Path
from typing import Annotated

import typer

from hf_knn_diverse.cli import options
from hf_knn_diverse.documents.candidates import read_translations
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.reading import ENCODING, check_has_lines, read_lines
from hf_knn_diverse.files.writing import check_output, open_output

logger = logging.getLogger(__name__)


def score(
    targets: Annotated[
        Path, typer.Argument(help="Translations: a text, jsonl or nbest file, or - for stdin.")
    ],
    sources: Annotated[Path | None, typer.Option(help="One source a line. jsonl has its own.")] = None,
    store: Annotated[str | None, typer.Option("--store", help="A store's folder or Hub id.")] = None,
    output: options.Output = None,
    tokens: Annotated[bool, typer.Option("--tokens", help="Add each token's log-probability.")] = False,
    model: options.Model = None,
    source_lang: Annotated[str | None, typer.Option(help="Without a store: the sources' language.")] = None,
    target_lang: Annotated[str | None, typer.Option(help="Without a store: the targets' language.")] = None,
    k: Annotated[int | None, typer.Option("-k", "--k", help="Neighbours.")] = None,
    weight: Annotated[float | None, typer.Option(help="The store's share. Default: calibrated.")] = None,
    temperature: Annotated[float | None, typer.Option(help="Divides distances. Default: calibrated.")] = None,
    precision: options.PrecisionOption = None,
    device: options.Device = None,
    encoding: options.Encoding = ENCODING,
    overwrite: options.Overwrite = False,
) -> None:
    """Score given translations under the model and the store.

    Writes each candidate's mean log-probability as JSON Lines, and logs the first candidates' perplexity.
    """
    given = options.given_settings(locals())
    check_output(output, overwrite)
    lists = list(read_translations(targets, encoding=encoding))
    texts = [each.source for each in lists]
    if sources:
        check_has_lines(sources)
        texts = list(read_lines(sources, encoding))
    if len(texts) != len(lists) or not any(texts):
        raise UserError(f"{targets} has {len(lists)} sentences. Give as many lines with --sources.")
    from hf_knn_diverse.translator import DiverseTranslator

    languages = {"source_lang": source_lang, "target_lang": target_lang}
    translator = DiverseTranslator.from_pretrained(
        store, model=model, device=device, precision=precision, **languages
    )
    pairs = [(source, text) for source, each in zip(texts, lists, strict=True) for text in each.texts]
    scored, firsts = (
        iter(translator.score_tokens([each for each, _ in pairs], [each for _, each in pairs], **given)),
        [],
    )
    with open_output(output, overwrite) as file:
        for source, each in zip(texts, lists, strict=True):
            found = [next(scored) for _ in each.texts]
            firsts += [log_prob for its in found[:1] for _, log_prob in its]
            candidates = [
                {"text": text, "score": sum(log_prob for _, log_prob in its) / len(its)}
                | ({"tokens": its} if tokens else {})
                for text, its in zip(each.texts, found, strict=True)
            ]
            file.write(json.dumps({"source": source, "candidates": candidates}, ensure_ascii=False) + "\n")
    logger.info(
        "Perplexity %.3f, over %s tokens.", math.exp(-sum(firsts) / max(len(firsts), 1)), f"{len(firsts):,}"
    )
