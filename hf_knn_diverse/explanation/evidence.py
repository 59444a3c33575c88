"""How much of each token came from the store, and from which pairs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hf_knn_diverse.datastore.store import Datastore
from hf_knn_diverse.draws import Draws
from hf_knn_diverse.engines.base import DenseLogProbs
from hf_knn_diverse.models.extraction import KeyExtractor
from hf_knn_diverse.protocols import Queries
from hf_knn_diverse.results import Translation
from hf_knn_diverse.retrieval.retriever import KNNRetrieved, KNNRetriever
from hf_knn_diverse.settings import Retrieval, Settings
from hf_knn_diverse.text import Pair, Span
from hf_knn_diverse.text.alignment import aligned_sentences
from hf_knn_diverse.text.source_text import margins_of, normalized
from hf_knn_diverse.tokenization.characters import LOST
from hf_knn_diverse.tokenization.task import Task

_PAIRS_PER_TOKEN = 3


@torch.no_grad()
def tokens_with_evidence(
    extractor: KeyExtractor, store: Datastore, settings: Settings, translation: Translation
) -> list[list[dict[str, Any]]]:
    """Each candidate's tokens, scored again without perturbation. They join to its text."""
    unperturbed = Retrieval(
        settings.k, settings.weight, settings.temperature, None, settings.uniquify, settings.keep_meaning
    )
    source, texts = normalized(translation.source).strip(), translation.texts
    aligned = [_sentences(source, text, store.task, settings) for text in texts]
    parts = [
        (source[slice(*one)], text[slice(*other)])
        for text, spans in zip(texts, aligned, strict=True)
        for one, other in spans
    ]
    of_parts = iter(_of_pairs(extractor, store, KNNRetriever(store, unperturbed), parts))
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
    extractor: KeyExtractor, store: Datastore, retriever: KNNRetriever, pairs: list[Pair]
) -> list[list[dict[str, Any]]]:
    codec = extractor.codec
    explained = [[_token(text, None, 0.0, [])] for _, text in pairs]  # stays if a text is too long to score
    for batch in extractor.teacher_force(pairs):
        parts = (tensor.split(batch.lengths) for tensor in (batch.keys, batch.log_probs, batch.values))
        for number, keys, log_probs, values in zip(batch.pairs, *parts, strict=True):
            source, text = pairs[number]
            state = retriever.first_states(codec.encode_sources([codec.stand_ins(source).hide(source)]))
            log_probs[:, codec.banned_ids] = -torch.inf
            log_probs, rows = log_probs.log_softmax(1), torch.arange(len(keys), device=keys.device)
            model = Queries(keys), DenseLogProbs(log_probs)
            retrieved = retriever(*model, rows, state.to(keys.device), Draws([], []), chain=True)
            pieces = _pieces(extractor, source, text, values[:-1].tolist())
            explained[number] = _explain(store, retrieved, pieces, log_probs, values[:, None])
    return explained


def _explain(
    store: Datastore, retrieved: KNNRetrieved, pieces: list[str], log_probs: Tensor, values: Tensor
) -> list[dict[str, Any]]:
    probabilities = retrieved.clean.log_probs(values, log_probs.gather(1, values)).exp()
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


def _pieces(extractor: KeyExtractor, source: str, text: str, ids: list[int]) -> list[str]:
    """`text` cut where its tokens end. A character or stand-in of several tokens goes to the last."""
    stand_ins, ends = extractor.codec.stand_ins(source, text), [0]
    for count in range(1, len(ids)):
        so_far = stand_ins.restore(extractor.codec.decode_translation(ids[:count]))
        agrees = all(a in (b, LOST) for a, b in zip(so_far, text.ljust(len(so_far), "\0"), strict=False))
        ends.append(max(ends[-1], len(so_far)) if agrees else ends[-1])
    return [text[start:end] for start, end in zip(ends, [*ends[1:], len(text)], strict=True)]
