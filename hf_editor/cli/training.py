"""`hf-editor train` and `hf-editor distill`."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from hf_editor.cli.options import BatchSize, Tokenize
from hf_editor.settings import (
    TEACHER_BATCH_SIZE,
    TEACHER_BEAMS,
    Architecture,
    DraftKind,
    Optimizer,
    Precision,
    Preset,
    RecipeName,
    Schedule,
    TrainingSettings,
)
from hf_knn_diverse.cli import options
from hf_knn_diverse.corpus import ReadOptions, iter_pairs
from hf_knn_diverse.corpus.entries import DEFAULT_OPTIONS
from hf_knn_diverse.errors import UserError


@options.reads_corpora
def train(
    context: typer.Context,
    corpora: options.Corpora,
    valid: Annotated[
        str, Option(metavar="CORPUS", help="A few hundred other pairs, to choose a checkpoint.")
    ],
    source_lang: options.SourceLang,
    target_lang: options.TargetLang,
    output: Annotated[Path, Option("--output", "-o", help="The model's folder.")],
    preset: Annotated[Preset, Option(help="Sets every option below that is not given.")] = "small",
    architecture: Annotated[Architecture | None, Option(help="EDITOR, or one of its baselines.")] = None,
    recipe: Annotated[RecipeName | None, Option(help="The heads, oracle and roll-in.")] = None,
    draft: Annotated[DraftKind | None, Option(help="The drafts to train on. Default: lexicon.")] = None,
    init: Annotated[
        str | None, Option(metavar="MODEL", help="An EDITOR to continue, or a pretrained model to build on.")
    ] = None,
    template: Annotated[
        str | None, Option(help="That pretrained model's input, with {source} in it.")
    ] = None,
    variations: Annotated[
        int | None, Option(help="Edited sources for it to translate. Default: 10,000.")
    ] = None,
    max_steps: Annotated[int | None, Option(help="The length of the schedule.")] = None,
    max_minutes: Annotated[float | None, Option(help="Fit the schedule to this time instead.")] = None,
    seed: Annotated[int | None, Option(help="Default: 0.")] = None,
    vocab_size: Annotated[int | None, Option(help="Subwords for both languages together.")] = None,
    width: Annotated[int | None, Option(help="Of the layers: a multiple of 64.")] = None,
    layers: Annotated[int | None, Option(help="In the encoder, and in the decoder.")] = None,
    dropout: Annotated[float | None, Option(help="Raise it if dev BLEU falls over many epochs.")] = None,
    max_pair_tokens: Annotated[int | None, Option(help="Leave out longer pairs. Default: 256.")] = None,
    min_correlation: Annotated[float | None, Option(help="Of a lexicon entry.")] = None,
    min_share: Annotated[float | None, Option(help="Of a source token's pairs that hold its entry.")] = None,
    batch_tokens: Annotated[int | None, Option(help="In one step, over all processes.")] = None,
    accumulation: Annotated[int | None, Option(help="Split each step into parts, to save memory.")] = None,
    optimizer: Annotated[Optimizer | None, Option(help="For the layers' matrices.")] = None,
    schedule: Annotated[Schedule | None, Option(help="The rate's decay.")] = None,
    learning_rate: Annotated[float | None, Option(help="AdamW's, at its peak.")] = None,
    warmup_steps: Annotated[int | None, Option(help="Until the peak.")] = None,
    weight_decay: Annotated[float | None, Option(help="Of matrices.")] = None,
    precision: Annotated[Precision | None, Option(help="Default: bfloat16 if the hardware has it.")] = None,
    eval_steps: Annotated[int | None, Option(help="Between dev scores and checkpoints.")] = None,
    save_minutes: Annotated[float | None, Option(help="Between checkpoints, at most. Default: 5.")] = None,
    tokenize: Tokenize = None,
    device: options.Device = None,
    log_with: Annotated[list[str] | None, Option(help="An accelerate tracker, such as tensorboard.")] = None,
    reading: ReadOptions = DEFAULT_OPTIONS,
    valid_split: Annotated[str | None, Option(help="The split of the --valid dataset.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a tokenizer and a model. The same command resumes a run that was stopped."""
    from hf_editor import training

    if max_steps is not None and max_minutes is not None:
        raise UserError("Give --max-steps or --max-minutes, not both.")
    if init and vocab_size:
        raise UserError("--init brings its own vocabulary. Leave out --vocab-size.")
    if not init and (template or variations is not None):
        raise UserError("--template and --variations are for a pretrained model. Give one as --init.")
    given = {field.name: context.params[field.name] for field in fields(TrainingSettings)}
    settings = TrainingSettings.from_preset(
        preset, **{name: each for name, each in given.items() if each is not None}
    )
    pairs = iter_pairs(corpora, source_lang, target_lang, reading)
    dev = iter_pairs(valid, source_lang, target_lang, replace(reading, split=valid_split))
    training.train(pairs, dev, output, settings, overwrite, log_with or (), device)


@options.reads_corpora
def distill(
    corpora: options.Corpora,
    teacher: Annotated[str, Option(help="The folder or Hub id of a transformers encoder-decoder.")],
    source_lang: options.SourceLang,
    target_lang: options.TargetLang,
    output: Annotated[Path, Option("--output", "-o", help="The .jsonl corpus to write.")],
    beams: Annotated[int, Option(min=1, help="Of the teacher's search.")] = TEACHER_BEAMS,
    batch_size: BatchSize = TEACHER_BATCH_SIZE,
    template: Annotated[str | None, Option(help="The teacher's input, with {source} in it.")] = None,
    device: options.Device = None,
    reading: ReadOptions = DEFAULT_OPTIONS,
    overwrite: options.Overwrite = False,
) -> None:
    """Replace a corpus's targets with a teacher's translations. The same command resumes."""
    from hf_editor import training

    pairs = iter_pairs(corpora, source_lang, target_lang, reading)
    training.distill(
        pairs, teacher, output, source_lang, target_lang, beams, batch_size, template, device, overwrite
    )
