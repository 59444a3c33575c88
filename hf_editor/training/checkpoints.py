"""The output folder: the best model so far, and what a killed run needs to go on."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from hf_editor.model.model_card_editor import model_card
from hf_editor.settings import TrainingSettings
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.writing import open_output, open_output_bytes
from hf_knn_diverse.text import Pair

FORMAT_VERSION = 1
RECORD_FILE = "training.json"
STATE_FILE = "training_state.pt"
CORPUS_FOLDER = ".training_corpus"


@dataclass
class Progress:
    total_steps: int
    step: int = 0
    seconds: float = 0.0  # of the whole run, over all its starts
    pairs: int = 0  # trained on, with repeats
    target_tokens: int = 0
    too_long: int = 0  # pairs that were left out
    best_step: int = 0
    best_bleu: float = -1.0
    averaged: int = 0  # the last checkpoints whose mean is the saved model, if it is one
    dev_bleu: dict[str, float] = field(default_factory=dict)  # by step
    finished: bool = False


def fingerprint(pairs: Iterable[Pair]) -> str:
    digest = hashlib.sha256()
    for source, target in pairs:
        digest.update(f"{source}\0{target}\0".encode())
    return digest.hexdigest()


@dataclass(frozen=True)
class RunFolder:
    """Each file appears whole or not at all."""

    path: Path
    settings: TrainingSettings
    data: str  # a fingerprint

    @property
    def corpus(self) -> Path:
        """The tokenized corpus, until the run ends."""
        return self.path / CORPUS_FOLDER

    def open(self, overwrite: bool) -> dict[str, Any] | None:
        """Claim the folder. Returns the state of the same run, if it stopped there, even with `overwrite`."""
        self.path.mkdir(parents=True, exist_ok=True)
        state = self.path / STATE_FILE
        for left in self.path.glob(".partial-*"):  # by a kill in the middle of a write, as the next are
            shutil.rmtree(left)
        for left in (
            each for name in (RECORD_FILE, STATE_FILE) for each in self.path.glob(f".{name}.*.partial")
        ):
            left.unlink()
        try:
            if any(each != self.corpus for each in self.path.iterdir()):
                self._check_resumable()
        except UserError:
            if not overwrite:
                raise
            state.unlink(missing_ok=True)
        if state.exists():
            return torch.load(state, map_location="cpu", weights_only=True)
        shutil.rmtree(self.corpus, ignore_errors=True)
        return None

    def save_corpus(self, write: Callable[[Path], None]) -> None:
        with self._saving():
            staging = Path(tempfile.mkdtemp(prefix=".partial-", dir=self.path))
            write(staging)
            staging.rename(self.corpus)

    def save_record(self, progress: Progress) -> None:
        record = {"format_version": FORMAT_VERSION, "data": self.data, "settings": asdict(self.settings)}
        with self._saving(), open_output(self.path / RECORD_FILE, overwrite=True) as file:
            json.dump(record | asdict(progress), file, indent=2)

    def save_state(self, state: dict[str, Any], progress: Progress) -> None:
        self.save_record(progress)
        with self._saving(), open_output_bytes(self.path / STATE_FILE, overwrite=True) as file:
            torch.save(state | {"progress": asdict(progress)}, file)

    def save_model(
        self, model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, progress: Progress
    ) -> None:
        with self._saving(), tempfile.TemporaryDirectory(prefix=".partial-", dir=self.path) as staging:
            model.save_pretrained(staging)
            tokenizer.save_pretrained(staging)
            score = (
                f"After {progress.best_step:,} steps, its BLEU on its dev set was {progress.best_bleu:.1f}."
            )
            Path(staging, "README.md").write_text(model_card(model.config, score), encoding="utf-8")
            for file in Path(staging).iterdir():
                file.replace(self.path / file.name)

    def finish(self, progress: Progress) -> None:
        progress.finished = True
        self.save_record(progress)
        (self.path / STATE_FILE).unlink(missing_ok=True)
        shutil.rmtree(self.corpus, ignore_errors=True)

    @contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # torch, safetensors and tokenizers each have their own for a full disk
            cause = str(error.__context__ if isinstance(error.__context__, OSError) else error).partition(
                "\n"
            )[0]
            raise UserError(
                f"Cannot save to {self.path}: {cause}. Make room, and repeat the command to resume."
            ) from error

    def _check_resumable(self) -> None:
        fix = "Choose another --output, or pass --overwrite."
        try:
            record = json.loads((self.path / RECORD_FILE).read_bytes())
            saved, finished, data = record["settings"], record["finished"], record["data"]
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            raise UserError(f"{self.path} holds other files. {fix}") from error
        if finished:
            raise UserError(f"{self.path} holds a finished model. {fix}")
        changed = [
            f"{name}={saved.get(name)}"
            for name, value in asdict(self.settings).items()
            if saved.get(name, getattr(TrainingSettings, name, None)) != value and name != "save_minutes"
        ]
        changed += ["another corpus"] * (data != self.data)
        if changed and (self.path / STATE_FILE).exists():
            raise UserError(
                f"{self.path} holds an unfinished run with {', '.join(changed)}. "
                f"Repeat its command to resume it. Or else: {fix}"
            )
