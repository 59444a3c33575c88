"""The training loop, for one process or for many under `accelerate launch`."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from accelerate import Accelerator
from safetensors.torch import load_model
from torch import Tensor
from tqdm.auto import tqdm

from hf_editor.segments import Segment
from hf_editor.settings import DraftKind, TrainingSettings
from hf_editor.training.checkpoints import Progress
from hf_editor.training.data import TrainingData
from hf_editor.training.models import batch_loss, new_model, tokenizer_for
from hf_editor.training.optimization import learning_rate, mixed_precision, new_optimizers, uses_bf16
from hf_editor.training.preparation import Prepared, prepare
from hf_editor.training.processes import join, on_every_machine, on_main
from hf_editor.training.source_states import SourceStates
from hf_editor.training.tuning import tune
from hf_editor.training.vocabulary import unpacked
from hf_editor.translator import EditorTranslator
from hf_knn_diverse.corpus import Corpora
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.metrics import corpus_bleu

logger = logging.getLogger(__name__)

MAX_GRADIENT_NORM = 1.0
FINISHING_SCORES = 16  # about how often averaging and tuning translate the dev set
FINISHING_SHARES = (0.015, 0.2)  # of a time budget that is set aside for them, at least and at most
LOG_SECONDS = 60  # between lines, where there is no progress bar
AVERAGED = 4  # checkpoints, at most


def train(
    corpus: Corpora,
    valid: Corpora,
    output: str | Path,
    settings: TrainingSettings,
    overwrite: bool = False,
    log_with: Sequence[str] = (),
    device: str | None = None,
) -> Progress:
    """Train a tokenizer and a model into `output`, or resume the same run if it was stopped there.

    `corpus` and `valid` are whatever `iter_pairs` reads. `log_with` names accelerate's trackers.
    """
    started, output = time.monotonic(), Path(output).absolute()
    accelerator, own_device = join(device, log_with, output / "logs")
    with torch.random.fork_rng([] if own_device.type == "cpu" else [own_device], device_type=own_device.type):
        if accelerator.is_main_process:
            own = prepare(corpus, valid, output, settings, overwrite, own_device)
        shared = on_main(lambda: replace(own, memory=None))
        with on_every_machine(shared.folder.corpus) as tokenized:
            prepared = own if accelerator.is_main_process else shared
            return Run(accelerator, own_device, prepared, tokenized, started).train()


class Run:
    """Only the main process writes the output folder, and machines need not share a disk."""

    def __init__(
        self,
        accelerator: Accelerator,
        device: torch.device,
        prepared: Prepared,
        tokenized: Path,
        started: float,
    ) -> None:
        self.accelerator, self.device, self.folder, self.dev = (
            accelerator,
            device,
            prepared.folder,
            prepared.dev,
        )
        self.settings = settings = self.folder.settings
        self.state = state = prepared.state
        self.bf16 = uses_bf16(settings.precision, device)
        self.progress = Progress(**state.pop("progress", {"total_steps": settings.max_steps}))
        self.started = started - self.progress.seconds
        self.last_saved, self.last_logged = time.monotonic(), -float("inf")
        self.dev_seconds = 0.0  # of the latest score

        tokenizer = unpacked(state["subwords"])
        self.data = TrainingData(tokenized, tokenizer, settings)
        self.progress.too_long = self.data.too_long
        torch.manual_seed(settings.seed)
        self.model = new_model(settings, tokenizer, self.data.max_length_ratio, state.get("config")).to(
            device
        )
        if "model" in state:
            self.model.load_state_dict(state.pop("model"))
        self.optimizers = new_optimizers(self.model, settings)
        for optimizer, saved in zip(self.optimizers, state.pop("optimizers", ()), strict=False):
            optimizer.load_state_dict(saved)
        self.parallel_model, *self.optimizers = accelerator.prepare(self.model, *self.optimizers)
        pretrained = getattr(self.model.base_model, "pretrained", None)
        self.source_states = SourceStates(pretrained) if pretrained else None
        draft: DraftKind = (
            "memory" if prepared.memory else "empty" if settings.draft == "empty" else "lexicon"
        )
        self.translator = EditorTranslator(
            self.model, tokenizer_for(settings, tokenizer), draft, prepared.memory
        )
        for number, tokens in enumerate(
            self.translator.token_counts([Segment(each) for each, _ in self.dev]), 1
        ):
            if error := self.translator.length_error(tokens):
                raise UserError(f"Dev pair {number:,} {error}")
        on_main(self._begin)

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
                    on_main(self._checkpoint)
                if accelerator.is_main_process:
                    self._watch_the_clock(loss, has_bar=not bar.disable)
        on_main(self._finish)
        for tracker in accelerator.trackers:
            tracker.finish()
        return on_main(lambda: progress)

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
                with mixed_precision(self.bf16, self.device):
                    if self.source_states:
                        sources = batch["input_ids"].numpy(), batch["attention_mask"].numpy()
                        batch["source_states"] = self.source_states(*sources)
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
            with mixed_precision(self.bf16, self.device):  # for Muon's products
                optimizer.step()
            optimizer.zero_grad()
        progress.step += 1
        mean_loss = float(sum(losses))
        accelerator.log({"loss": mean_loss, "learning_rate": rate}, progress.step)
        return mean_loss

    def _planned_steps(self, minutes: float, seconds_per_step: float) -> int:
        """The steps that fit the budget at the pace so far, by the main process's clock."""
        finishing = np.clip(FINISHING_SCORES * self.dev_seconds / (60 * minutes), *FINISHING_SHARES)
        seconds_left = 60 * minutes * (1 - finishing) - (time.monotonic() - self.started)
        return on_main(lambda: self.progress.step + max(0, int(seconds_left / seconds_per_step)))

    def _begin(self) -> None:
        progress = self.progress
        self.folder.save_record(progress)
        if progress.too_long:
            logger.warning(
                "Left out %s of %s pairs, which are over --max-pair-tokens %d.",
                *(f"{progress.too_long:,}", f"{len(self.data.sizes):,}", self.settings.max_pair_tokens),
            )
        logger.info(
            "%s %.1fM parameters on %s pairs, in %s on %d x %s.",
            f"Resuming at step {progress.step:,}:" if progress.step else "Training",
            *(
                self.model.num_parameters(only_trainable=True) / 1e6,
                f"{len(self.data.rows):,}",
                "bfloat16" if self.bf16 else "float32",
            ),
            *(self.accelerator.num_processes, self.device.type),
        )

    def _watch_the_clock(self, loss: float, has_bar: bool) -> None:
        progress, now = self.progress, time.monotonic()
        if not has_bar and now - self.last_logged >= LOG_SECONDS:
            logger.info("Step %s of %s: loss %.3f.", f"{progress.step:,}", f"{progress.total_steps:,}", loss)
            self.last_logged = now
        if now - self.last_saved >= 60 * self.settings.save_minutes:
            self._save_state()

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
        trained = (each for each in self.model.named_parameters() if each[1].requires_grad)
        weights = {name: weight.detach().to("cpu", copy=True) for name, weight in trained}
        self.state["recent"] = [*self.state.get("recent", ()), weights][-AVERAGED:]
        self._save_state()

    def _save_state(self) -> None:
        self.progress.seconds = time.monotonic() - self.started
        optimizers = [optimizer.state_dict() for optimizer in self.optimizers]
        self.folder.save_state(
            self.state | {"model": self.model.state_dict(), "optimizers": optimizers}, self.progress
        )
        self.last_saved = time.monotonic()

    def _finish(self) -> None:
        """Average the last checkpoints if that helps, and tune the best model's decoding."""
        progress, recent = self.progress, self.state.get("recent", [])
        for count in range(2, len(recent) + 1):
            self.model.load_state_dict(_mean(recent[-count:]), strict=False)
            if (bleu := self._dev_bleu()) > progress.best_bleu:
                progress.best_step, progress.best_bleu, progress.averaged = progress.step, bleu, count
                self.folder.save_model(self.model, self.translator.tokenizer, progress)
        if self.translator.is_editor:
            load_model(self.model, self.folder.path / "model.safetensors")
            progress.best_bleu = tune(self.model.config, self._dev_bleu)
            self.folder.save_model(self.model, self.translator.tokenizer, progress)
        progress.seconds = time.monotonic() - self.started
        self.folder.finish(progress)
        which = (
            f"the mean of the last {progress.averaged} checkpoints"
            if progress.averaged
            else f"step {progress.best_step:,}"
        )
        logger.info("Saved %s, with dev BLEU %.2f, in %s.", which, progress.best_bleu, self.folder.path)

    def _dev_bleu(self) -> float:
        self.model.eval()
        start = time.monotonic()
        sources, references = map(list, zip(*self.dev, strict=True))
        with mixed_precision(self.bf16, self.device):
            texts = [result.text for result in self.translator(sources)]
        self.dev_seconds = time.monotonic() - start
        return corpus_bleu(texts, references, self.settings.target_lang, self.settings.tokenize).score


def _mean(checkpoints: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {name: torch.stack([each[name] for each in checkpoints]).mean(0) for name in checkpoints[0]}
