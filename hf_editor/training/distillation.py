"""Sequence-level distillation (Kim and Rush 2016): a teacher's translations replace the targets."""

import json
import logging
import math
from collections.abc import Sequence
from pathlib import Path

import torch
from tqdm.auto import tqdm
from transformers import PreTrainedModel

from hf_editor.settings import TEACHER_BATCH_SIZE, TEACHER_BEAMS
from hf_editor.training.checkpoints import fingerprint
from hf_knn_diverse.corpus import Corpora, Pair, iter_pairs, open_output
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.models import loading
from hf_knn_diverse.models.batching import batches_by_length, windows
from hf_knn_diverse.models.codec import Codec
from hf_knn_diverse.models.task import Task
from hf_knn_diverse.models.twin import twin_of

logger = logging.getLogger(__name__)

MAX_TOKENS = 512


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
    if output.exists() and not overwrite:
        raise UserError(f"{output} already exists. Choose another name, or pass --overwrite.")
    pairs = list(iter_pairs(corpus, source_lang, target_lang))
    model, tokenizer = loading.load_model(teacher, device)
    if not model.config.is_encoder_decoder or model.config.model_type == "editor":
        raise UserError(f"{teacher} cannot teach. Give an autoregressive encoder-decoder, such as a Marian.")
    codec = Codec(model, tokenizer, Task.for_model(model, tokenizer, source_lang, target_lang, template))

    # The name ties the saved translations to this corpus, teacher and search.
    job = fingerprint([(loading.fingerprint(model), f"{codec.task} {beams}"), *pairs])
    model = twin_of(model)
    partial = output.with_name(f"{output.name}.{job[:12]}.partial")
    partial.parent.mkdir(parents=True, exist_ok=True)
    with partial.open("a+b") as saved:
        saved.seek(0)
        lines = [line for line in saved if line.endswith(b"\n")]
        saved.truncate(sum(map(len, lines)))  # a kill may have cut the last line
        targets: list[str | None] = [json.loads(line) for line in lines]
        with tqdm(initial=len(targets), total=len(pairs), unit="pair", disable=None) as bar:
            for window in windows(pairs[len(targets) :], batch_size):
                new = _translate(model, codec, window, beams, batch_size)
                saved.writelines(json.dumps(target).encode() + b"\n" for target in new)
                saved.flush()
                targets += new
                bar.update(len(new))

    with open_output(output, overwrite) as file:
        for (source, own), target in zip(pairs, targets, strict=True):
            record = {"translation": {source_lang: source, target_lang: target or own}}
            file.write(json.dumps(record, ensure_ascii=False) + "\n")
    partial.unlink()
    logger.info(
        "Wrote %s pairs to %s. %s kept their own target.",
        f"{len(pairs):,}",
        output,
        f"{targets.count(None):,}",
    )


@torch.inference_mode()
def _translate(
    model: PreTrainedModel, codec: Codec, pairs: Sequence[Pair], beams: int, batch_size: int
) -> list[str | None]:
    limit = min(MAX_TOKENS, getattr(model.config, "max_position_embeddings", MAX_TOKENS))
    sources = codec.encode_sources([source for source, _ in pairs])
    sizes = {row: (len(ids),) for row, ids in enumerate(sources) if len(ids) <= limit}
    targets: list[str | None] = [None] * len(pairs)
    for rows in batches_by_length(sizes, math.inf, batch_size):
        input_ids, mask = codec.pad([sources[row] for row in rows])
        outputs = model.generate(
            input_ids=input_ids.to(model.device),
            attention_mask=mask.to(model.device),
            decoder_input_ids=torch.tensor([codec.start_ids] * len(rows), device=model.device),
            num_beams=beams,
            do_sample=False,
            forced_eos_token_id=None,
            max_length=min(limit, 3 * input_ids.shape[1] + 10),
        )
        for row, ids in zip(rows, outputs[:, len(codec.start_ids) :].tolist(), strict=True):
            if codec.eos_id in ids:
                targets[row] = codec.decode_translation(ids) or None
    return targets
