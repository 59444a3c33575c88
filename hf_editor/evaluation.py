"""Quality and speed on a test set."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from hf_editor.segments import Segment
from hf_editor.translator import EditorTranslator
from hf_knn_diverse.metrics import corpus_bleu

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    sentences: int
    bleu: float
    signature: str
    mean_rounds: float | None  # that changed the sequence; a baseline has none
    ms_per_sentence: float  # from text to text at batch size 1, drafts included
    draft_ms_per_sentence: float  # tokenizing the source and making its draft

    def __str__(self) -> str:
        lines = [f"BLEU {self.bleu:.2f} on {self.sentences:,} sentences ({self.signature})"]
        if self.mean_rounds is not None:
            lines.append(f"{self.mean_rounds:.2f} rounds changed a sentence, on average")
        lines.append(f"{self.ms_per_sentence:.2f} ms a sentence at batch size 1")
        lines.append(f"{self.draft_ms_per_sentence:.2f} ms of that for tokenizing and the draft")
        return "\n".join(lines)


def evaluate(
    translator: EditorTranslator,
    pairs: Sequence[tuple[str, str]],
    tokenize: str | None = None,
) -> Evaluation:
    """Translate the sources one at a time."""
    translator = replace(translator, batch_size=1)
    target_lang = translator.model.config.target_lang
    sources, references = [source for source, _ in pairs], [target for _, target in pairs]
    # A bad BLEU tokenizer fails before the work.
    corpus_bleu(references[:1], references[:1], target_lang, tokenize)
    if translator.memory and (seen := len(set(sources) & {source for source, _ in translator.memory.pairs})):
        logger.warning("%s of the test sources are in the memory, which inflates BLEU.", f"{seen:,}")
    translator(sources[:3])  # warm-up
    results = []
    total_ms = mean_ms(lambda source: results.extend(translator([source])), sources)
    draft_ms = mean_ms(lambda source: translator.encode(translator.prepare([Segment(source)])), sources)
    bleu = corpus_bleu([result.text for result in results], references, target_lang, tokenize)
    rounds = fmean(len(result.rounds) for result in results) if translator.is_editor else None
    return Evaluation(len(pairs), bleu.score, bleu.signature, rounds, total_ms, draft_ms)


def mean_ms(work: Callable[[str], object], sources: Sequence[str]) -> float:
    start = time.perf_counter()
    for source in sources:
        work(source)
    return (time.perf_counter() - start) * 1000 / len(sources)
