"""COMET, through the `comet-score` program of another environment, since its pins conflict with ours."""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.metrics.inputs import Lists
from hf_knn_diverse.metrics.measures import Measure, mean
from hf_knn_diverse.text.words import one_line

Triple = tuple[str, str, str]  # source, hypothesis, reference
QualityScorer = Callable[[Sequence[Triple]], Sequence[float]]


@dataclass(frozen=True)
class CometScorer:
    program: str = "comet-score"
    model: str | None = None  # a Hub id or a .ckpt file; by default, the program's own choice

    def __post_init__(self) -> None:
        if shutil.which(self.program) is None:
            raise UserError(
                f"Cannot run {self.program}. Install unbabel-comet in an environment of its own, "
                "and give the path of its comet-score with --comet-program."
            )

    def __call__(self, triples: Sequence[Triple]) -> list[float]:
        """The score of each (source, hypothesis, reference). Equal ones are scored once."""
        distinct = list(dict.fromkeys(triples))
        with tempfile.TemporaryDirectory() as folder:
            scores = dict(zip(distinct, self._run(distinct, Path(folder)), strict=True))
        return [scores[triple] for triple in triples]

    def _run(self, triples: list[Triple], folder: Path) -> list[float]:
        result = folder / "scores.json"
        command = [self.program, "--quiet", "--only_system", "--to_json", str(result)]
        command += ["--model", self.model] if self.model else []
        for name, texts in zip(
            ["sources", "translations", "references"], zip(*triples, strict=True), strict=True
        ):
            (folder / name).write_text("".join(one_line(text) + "\n" for text in texts), encoding="utf-8")
            command += [f"--{name}", str(folder / name)]
        finished = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if finished.returncode or not result.exists():
            last_line = finished.stderr.strip().rpartition("\n")[2]
            raise UserError(
                f"{self.program} failed: {last_line}\nCheck --comet-model, and that the program runs."
            )
        (segments,) = json.loads(result.read_text(encoding="utf-8")).values()
        return [segment["COMET"] for segment in segments]


def comet_measures(
    candidates: Lists, references: Lists, sources: Sequence[str], scorer: QualityScorer
) -> dict[str, Measure]:
    """The mean COMET of the first and of the best candidates, against each sentence's first reference."""
    sentences = zip(sources, candidates, references, strict=True)
    flat = iter(
        scorer([(source, text, answers[0]) for source, texts, answers in sentences for text in texts])
    )
    lists = [list(islice(flat, len(texts))) for texts in candidates]
    return {
        "comet": mean([scores[0] for scores in lists]),
        "oracle_comet": mean([max(scores) for scores in lists]),
    }
