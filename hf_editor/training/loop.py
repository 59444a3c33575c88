"""The training loop, for one process or for many under `accelerate launch`."""

import atexit
import gc
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.tracking import get_available_trackers
from accelerate.utils import broadcast_object_list
from safetensors.torch import load_model
from tqdm.auto import tqdm

from hf_editor.segments import Segment
from hf_editor.settings import DraftKind, TrainingSettings
from hf_editor.training.checkpoints import Progress, RunFolder, fingerprint
from hf_editor.training.data import TrainingData
from hf_editor.training.models import batch_loss, new_model, tokenizer_for
from hf_editor.training.optimization import learning_rate, mixed_precision, new_optimizers, uses_bf16
from hf_editor.training.tuning import tune
from hf_editor.training.vocabulary import packed, train_tokenizer, unpacked
from hf_editor.translator import EditorTranslator
from hf_knn_diverse.corpus import Corpora, iter_pairs
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.metrics import corpus_bleu
from hf_knn_diverse.text import Pair

logger = logging.getLogger(__name__)
T = TypeVar("T")

MAX_GRADIENT_NORM = 1.0
TRAINING_SHARE = 0.985  # of a time budget; the rest is for tuning and saving


def train(
    corpus: Corpora,
    valid: Corpora,
    output: str | Path,
    settings: TrainingSettings,
    overwrite: bool = False,
    log_with: Sequence[str] = (),
) -> Progress:
    """Train a tokenizer and a model into `output`, or resume the same run if it was stopped there.

    `corpus` and `valid` are whatever `iter_pairs` reads. `log_with` names accelerate's trackers.
    """
    started = time.monotonic()
    if missing := set(log_with) - set(map(str, get_available_trackers())):
        raise UserError(
            f"The tracker {missing.pop()!r} is unknown or not installed. Try: pip install tensorboard"
        )
    accelerator = Accelerator(log_with=list(log_with) or None, project_dir=Path(output, "logs"))
    if accelerator.num_processes > 1:
        atexit.register(_leave_process_group)
    dev, pairs = (
        list(iter_pairs(each, settings.source_lang, settings.target_lang)) for each in (valid, corpus)
    )
    if not pairs or not dev:
        raise UserError("The training corpus and the dev corpus each need at least one pair.")
    folder = RunFolder(Path(output), settings, fingerprint(chain(pairs, dev)))
    device = accelerator.device
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        return Run(accelerator, folder, pairs, dev, overwrite, started).train()


def _leave_process_group() -> None:
    """Joins the backend's threads. One that still frees a tensor while Python exits aborts the process."""
    if torch.distributed.is_initialized():
        gc.collect()  # the parallel model refers to the group
        torch.distributed.destroy_process_group()


class Run:
    """Only the main process reads or writes the output folder, so machines need not share a disk."""

    def __init__(
        self,
        accelerator: Accelerator,
        folder: RunFolder,
        pairs: list[Pair],
        dev: list[Pair],
        overwrite: bool,
        started: float,
    ) -> None:
        self.accelerator, self.folder, self.dev = accelerator, folder, dev
        self.settings = settings = folder.settings
        self.bf16 = uses_bf16(settings.precision, accelerator.device)
        self._bleu([target for _, target in dev])  # a bad BLEU tokenizer fails before any work
        state = self._on_main(lambda: folder.open(overwrite))
        self.progress = Progress(**state["progress"]) if state else Progress(settings.max_steps)
        self.started = started - self.progress.seconds

        self.subwords = (
            state["subwords"] if state else self._on_main(lambda: packed(train_tokenizer(pairs, settings)))
        )
        tokenizer = unpacked(self.subwords)
        self.data = TrainingData(pairs, tokenizer, settings)
        self.progress.too_long = self.data.too_long
        torch.manual_seed(settings.seed)
        self.model = new_model(settings, len(tokenizer), self.data.max_length_ratio).to(accelerator.device)
        self.optimizers = new_optimizers(self.model, settings)
        if state:
            self.model.load_state_dict(state["model"])
            for optimizer, saved in zip(self.optimizers, state["optimizers"], strict=True):
                optimizer.load_state_dict(saved)
        self.parallel_model, *self.optimizers = accelerator.prepare(self.model, *self.optimizers)
        draft: DraftKind = "memory" if self.data.memory else "lexicon"
        self.translator = EditorTranslator(
            self.model, tokenizer_for(settings, tokenizer), draft, self.data.memory
        )
        for number, tokens in enumerate(self.translator.token_counts([Segment(each) for each, _ in dev]), 1):
            if error := self.translator.length_error(tokens):
                raise UserError(f"Dev pair {number:,} {error}")
        self._on_main(lambda: self._begin(len(pairs)))

    def train(self) -> Progress:
        settings, progress, accelerator = self.settings, self.progress, self.accelerator
        accelerator.init_trackers("hf-editor", {name: str(value) for name, value in asdict(settings).items()})
        per_step = settings.accumulation * accelerator.num_processes
        batches = islice(
            self.data.batch_rows(max(1, settings.batch_tokens // per_step)), progress.step * per_step, None
        )
        first_step, first_time = progress.step, time.monotonic()
        quiet = None if accelerator.is_main_process else True
        with tqdm(initial=progress.step, total=progress.total_steps, unit="step", disable=quiet) as bar:
            while progress.step < progress.total_steps:
                loss = self._step(batches)
                if settings.max_minutes:
                    seconds_per_step = (time.monotonic() - first_time) / (progress.step - first_step)
                    bar.total = progress.total_steps = self._planned_steps(
                        settings.max_minutes, seconds_per_step
                    )
                bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
                bar.update()
                if progress.step % settings.eval_steps == 0 or progress.step == progress.total_steps:
                    self._on_main(self._checkpoint)
        self._on_main(self._finish)
        for tracker in accelerator.trackers:
            tracker.finish()
        return self._on_main(lambda: progress)

    def _step(self, batches: Iterator[np.ndarray]) -> float:
        settings, progress, accelerator = self.settings, self.progress, self.accelerator
        # Seeding each step leaves no random state to save.
        torch.manual_seed(hash((settings.seed, progress.step, accelerator.process_index)))
        self.model.train()
        losses = []
        for remaining in reversed(range(settings.accumulation)):
            everyones = list(islice(batches, accelerator.num_processes))
            progress.pairs += sum(map(len, everyones))
            progress.target_tokens += self.data.target_tokens(np.concatenate(everyones))
            batch = self.data.batch(everyones[accelerator.process_index])
            with accelerator.no_sync(self.parallel_model) if remaining else nullcontext():
                with mixed_precision(self.bf16, accelerator.device):
                    loss = batch_loss(settings, self.parallel_model, batch) / settings.accumulation
                accelerator.backward(loss)
            losses.append(loss.detach())

        # Gradients are the same in every process, so all of them stop together.
        if not accelerator.clip_grad_norm_(self.model.parameters(), MAX_GRADIENT_NORM).isfinite():
            raise UserError(
                f"The loss or its gradient is not a number at step {progress.step + 1:,}. The checkpoints "
                f"in {self.folder.path} are untouched. Train again with a lower --learning-rate."
            )
        rate = learning_rate(settings, progress.step, progress.total_steps)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = rate
            with mixed_precision(self.bf16, accelerator.device):  # for Muon's products
                optimizer.step()
            optimizer.zero_grad()
        progress.step += 1
        mean_loss = float(sum(losses))
        accelerator.log({"loss": mean_loss, "learning_rate": rate}, progress.step)
        return mean_loss

    def _planned_steps(self, minutes: float, seconds_per_step: float) -> int:
        """The steps that fit the budget at the pace so far, by the main process's clock."""
        seconds_left = 60 * minutes * TRAINING_SHARE - (time.monotonic() - self.started)
        return self._on_main(lambda: self.progress.step + max(0, int(seconds_left / seconds_per_step)))

    def _begin(self, pair_count: int) -> None:
        progress = self.progress
        self.folder.save_record(progress)
        if progress.too_long:
            logger.warning(
                "Left out %s of %s pairs, which are over --max-pair-tokens %d.",
                *(f"{progress.too_long:,}", f"{pair_count:,}", self.settings.max_pair_tokens),
            )
        logger.info(
            "%s %.1fM parameters on %s pairs, in %s on %d x %s.",
            f"Resuming at step {progress.step:,}:" if progress.step else "Training",
            *(
                self.model.num_parameters() / 1e6,
                f"{len(self.data.rows):,}",
                "bfloat16" if self.bf16 else "float32",
            ),
            *(self.accelerator.num_processes, self.accelerator.device.type),
        )

    def _checkpoint(self) -> None:
        progress = self.progress
        bleu = progress.dev_bleu[str(progress.step)] = self._dev_bleu()
        self.accelerator.log({"dev_bleu": bleu}, progress.step)
        with tqdm.external_write_mode():
            logger.info(
                "Step %s of %s: dev BLEU %.2f.", f"{progress.step:,}", f"{progress.total_steps:,}", bleu
            )
        if bleu >= progress.best_bleu:
            progress.best_step, progress.best_bleu = progress.step, bleu
            self.folder.save_model(self.model, self.translator.tokenizer, progress)
        progress.seconds = time.monotonic() - self.started
        optimizers = [optimizer.state_dict() for optimizer in self.optimizers]
        state = {"subwords": self.subwords, "model": self.model.state_dict(), "optimizers": optimizers}
        self.folder.save_state(state, progress)

    def _finish(self) -> None:
        """Tune the best model's decoding."""
        progress = self.progress
        if self.translator.is_editor:
            load_model(self.model, self.folder.path / "model.safetensors")
            progress.best_bleu = tune(self.model.config, self._dev_bleu)
            self.folder.save_model(self.model, self.translator.tokenizer, progress)
        progress.seconds = time.monotonic() - self.started
        self.folder.finish(progress)
        logger.info(
            "Saved step %s, with dev BLEU %.2f, in %s.",
            f"{progress.best_step:,}",
            progress.best_bleu,
            self.folder.path,
        )

    def _dev_bleu(self) -> float:
        self.model.eval()
        with mixed_precision(self.bf16, self.accelerator.device):
            return self._bleu([result.text for result in self.translator(source for source, _ in self.dev)])

    def _bleu(self, texts: list[str]) -> float:
        references = [target for _, target in self.dev]
        return corpus_bleu(texts, references, self.settings.target_lang, self.settings.tokenize).score

    def _on_main(self, work: Callable[[], T]) -> T:
        """Run in the main process, and hand its result to all."""
        results: list[Any] = [work() if self.accelerator.is_main_process else None]
        return broadcast_object_list(results)[0]
