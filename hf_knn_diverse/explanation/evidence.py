"""How much of each token came from the store, and from which pairs."""

from collections.abc import Sequence
from typing import Any

import torch

from hf_knn_diverse.datastore.store import Datastore
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.results import Translation
from hf_knn_diverse.settings import Settings
from hf_knn_diverse.text import Pair, Span
from hf_knn_diverse.text.alignment import aligned_sentences
from hf_knn_diverse.text.source_text import margins_of, normalized
from hf_knn_diverse.tokenization.task import Task
from hf_knn_diverse.translation.scoring import Forced, forced, token_texts

_PAIRS_PER_TOKEN = 3


@torch.no_grad()
def tokens_with_evidence(
    extractor: KeyExtractor, store: Datastore, settings: Settings, translation: Translation
) -> list[list[dict[str, Any]]]:
    """Each candidate's tokens, scored again without perturbation. They join to its text."""
    source, texts = normalized(translation.source).strip(), translation.texts
    aligned = [_sentences(source, text, store.task, settings) for text in texts]
    parts = [
        (source[slice(*one)], text[slice(*other)])
        for text, spans in zip(texts, aligned, strict=True)
        for one, other in spans
    ]
    of_parts = iter(_of_pairs(extractor, store, settings, parts))
    explained = []
    for text, spans in zip(texts, aligned, strict=True):
        tokens, end = [], 0
        for _, (start, next_end) in spans:
            tokens += [_token(text[end:start], None, 0.0, []), *next(of_parts)]
            end = next_end
        explained.append([token for token in (*tokens, _token(text[end:], None, 0.0, [])) if token["text"]])
    return explained


def _sentences(source: str, text: str, task: Task, settings: Settings) -> list[tuple[Span, Span]]:
    """The spans that were translated apart, or else both texts whole."""
    start, core = len(margins_of(text)[0]), text.strip()
    spans = settings.split_sentences and aligned_sentences(source, core, task.source_lang, task.target_lang)
    return [(one, (start + a, start + b)) for one, (a, b) in spans or [((0, len(source)), (0, len(core)))]]


def _of_pairs(
    extractor: KeyExtractor, store: Datastore, settings: Settings, pairs: list[Pair]
) -> list[list[dict[str, Any]]]:
    explained = [[_token(text, None, 0.0, [])] for _, text in pairs]  # stays if a text is too long to score
    for number, each in forced(extractor, store, settings, pairs):
        explained[number] = _explain(
            store, each, token_texts(extractor.codec, pairs[number], each.tokens[:-1, 0].tolist())
        )
    return explained


def _explain(store: Datastore, scored: Forced, pieces: list[str]) -> list[dict[str, Any]]:
    retrieved, values, probabilities = scored.retrieved, scored.tokens, scored.log_probs.exp()
    if not retrieved:
        return [
            _token(piece, round(float(each), 4), 0.0, [])
            for piece, each in zip(pieces, probabilities, strict=False)
        ]
    shares = (retrieved.clean.from_store(values) / probabilities).nan_to_num().clamp(max=1)
    neighbors = retrieved.neighbors
    numbers = store.pair_of(neighbors.ids.masked_fill(neighbors.tokens != values, -1).cpu()).tolist()
    tokens = []
    for row, piece in enumerate(pieces):
        share = round(float(shares[row]), 3)
        voters = [number for number in dict.fromkeys(numbers[row]) if number >= 0 and share]
        tokens.append(
            _token(piece, round(float(probabilities[row]), 4), share, store.pairs(voters[:_PAIRS_PER_TOKEN]))
        )
    return tokens


def _token(
    text: str, probability: float | None, share: float, pairs: Sequence[tuple[str, str]]
) -> dict[str, Any]:
    listed = [{"source": source, "target": target} for source, target in pairs]
    return {"text": text, "probability": probability, "store_share": share, "pairs": listed}
