"""How much of each token came from the store, and from which pairs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hf_knn_diverse.corpus import Translation
from hf_knn_diverse.datastore import Datastore
from hf_knn_diverse.models.distribution import Table
from hf_knn_diverse.models.extraction import KeyExtractor
from hf_knn_diverse.retrieval.draws import Draws
from hf_knn_diverse.retrieval.retriever import Retriever
from hf_knn_diverse.settings import Retrieval

_PAIRS_PER_TOKEN = 3


@torch.no_grad()
def tokens_with_evidence(
    extractor: KeyExtractor, store: Datastore, settings: Retrieval, translation: Translation
) -> list[list[dict[str, Any]]]:
    """Each candidate's tokens, scored again without perturbation. They join to its text."""
    retriever = Retriever(
        store, Retrieval(settings.k, settings.weight, settings.temperature, None, settings.uniquify), True
    )
    source, texts = translation.source.strip(), translation.texts
    codec = extractor.codec
    trail = retriever.first_trails(codec.encode_sources([codec.stand_ins(source).hide(source)]))
    explained = [[_token(text, None, 0.0, [])] for text in texts]  # stays if the text is too long to score
    for batch in extractor.teacher_force([(source, text) for text in texts], with_logits=True):
        assert batch.logits is not None
        parts = (tensor.split(batch.lengths) for tensor in (batch.keys, batch.logits, batch.values))
        for number, keys, logits, values in zip(batch.pairs, *parts, strict=True):
            logits[:, codec.banned_ids] = -torch.inf
            pieces = _pieces(extractor, source, texts[number], values[:-1].tolist())
            explained[number] = _explain(
                retriever, trail, pieces, keys, logits.float().log_softmax(1), values[:, None]
            )
    return explained


def _explain(
    retriever: Retriever, trail: Tensor, pieces: list[str], keys: Tensor, log_probs: Tensor, values: Tensor
) -> list[dict[str, Any]]:
    rows = torch.arange(len(keys), device=keys.device)
    retrieved = retriever(keys, Table(log_probs), rows, trail.to(keys.device), Draws([], []))
    probabilities = retrieved.clean.log_probs(values, log_probs.gather(1, values)).exp()
    shares = (retrieved.clean.from_store(values) / probabilities).nan_to_num().clamp(max=1)
    neighbors, store = retrieved.neighbors, retriever.store
    numbers = store.pair_of(neighbors.ids.masked_fill(neighbors.tokens != values, -1).cpu()).tolist()
    tokens = []
    for row, piece in enumerate(pieces):
        share = round(float(shares[row]), 3)
        voters = [number for number in dict.fromkeys(numbers[row]) if number >= 0 and share]
        tokens.append(
            _token(piece, round(float(probabilities[row]), 4), share, store.pairs(voters[:_PAIRS_PER_TOKEN]))
        )
    return [token for token in tokens if token["text"]]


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
        ends.append(max(ends[-1], len(so_far)) if text.startswith(so_far) else ends[-1])
    return [text[start:end] for start, end in zip(ends, [*ends[1:], len(text)], strict=True)]
