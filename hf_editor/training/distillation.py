"""Sequence-level distillation (Kim and Rush 2016): a teacher's translations replace the targets."""

import json
import logging
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from hf_editor.settings import TEACHER_BATCH_SIZE, TEACHER_BEAMS
from hf_editor.training.checkpoints import fingerprint
from hf_knn_diverse.corpus import Corpora, iter_pairs
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.resuming import journal_for, resumed
from hf_knn_diverse.files.writing import check_output, open_output
from hf_knn_diverse.models import loading
from hf_knn_diverse.translator import DiverseTranslator

logger = logging.getLogger(__name__)


def distill(
    corpus: Corpora,
    teacher: str,
    output: str | Path,
    source_lang: str,
    target_lang: str,
    beams: int = TEACHER_BEAMS,
    batch_size: int = TEACHER_BATCH_SIZE,
    template: str | None = None,
    device: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write the corpus as JSON Lines with the teacher's targets. The same call resumes a stopped one.

    A pair keeps its own target if it is too long, or if the teacher's is empty or unfinished.
    """
    output = Path(output)
    if output.suffix != ".jsonl":
        raise UserError(f"The output is JSON Lines, so its name must end in .jsonl, and {output} does not.")
    check_output(output, overwrite)
    pairs = list(iter_pairs(corpus, source_lang, target_lang))
    model, tokenizer = loading.load_model(teacher, device)
    if not model.config.is_encoder_decoder or model.config.model_type == "editor":
        raise UserError(f"{teacher} cannot teach. Give an autoregressive encoder-decoder, such as a Marian.")
    translator = DiverseTranslator(
        model, tokenizer, source_lang=source_lang, target_lang=target_lang, template=template
    )
    options: dict[str, Any] = {
        "search": "beam",
        "beams": beams,
        "batch_size": batch_size,
        "keep_meaning": False,
    }

    teach = partial(sound_translations, translator, **options)
    job = fingerprint([(loading.fingerprint(model), f"{translator.task} {beams}"), *pairs])
    with journal_for(output, job) as journal:
        taught = resumed(journal, (source for source, _ in pairs), teach)
        targets = list(tqdm(taught, total=len(pairs), unit="pair", disable=None))
        with open_output(output, overwrite) as file:
            for (source, own), target in zip(pairs, targets, strict=True):
                record = {"translation": {source_lang: source, target_lang: target or own}}
                file.write(json.dumps(record, ensure_ascii=False) + "\n")
    logger.info(
        "Wrote %s pairs to %s. %s kept their own target.",
        f"{len(pairs):,}",
        output,
        f"{targets.count(None):,}",
    )


def sound_translations(
    teacher: DiverseTranslator, sources: Iterable[str], **options: Any
) -> Iterator[str | None]:
    """None in place of one that is empty, unfinished or flagged."""
    for translation in teacher.stream(sources, keep_going=True, **options):
        best = translation.candidates[0]
        yield None if best.truncated or best.flags else best.text or None
