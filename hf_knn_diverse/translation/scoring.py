"""Forced decoding: the probability of a given translation, under the model and the store."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from hf_knn_diverse.draws import Draws
from hf_knn_diverse.engines.base import DenseLogProbs
from hf_knn_diverse.engines.extraction import KeyExtractor
from hf_knn_diverse.protocols import Queries
from hf_knn_diverse.retrieval.retriever import KNNRetrieved, KNNRetriever
from hf_knn_diverse.settings import Settings
from hf_knn_diverse.text import Pair
from hf_knn_diverse.tokenization.characters import LOST
from hf_knn_diverse.tokenization.codec import Codec
from hf_knn_diverse.translation.stores import Store


@dataclass(frozen=True)
class Forced:
    """One pair's target tokens, with its final EOS."""

    tokens: Tensor  # (tokens, 1)
    log_probs: Tensor  # (tokens, 1)
    retrieved: KNNRetrieved | None


def forced(
    extractor: KeyExtractor, store: Store | None, settings: Settings, pairs: Sequence[Pair]
) -> Iterator[tuple[int, Forced]]:
    """Each pair that fits the model, with its number, under a search's unperturbed distributions."""
    codec, sources = extractor.codec, [source for source, _ in pairs]
    retriever = (
        KNNRetriever(store, replace(settings, perturbation=None)) if store and settings.weight != 0 else None
    )
    for batch in extractor.teacher_force(
        pairs, store.examples(sources, settings.examples) if store else None
    ):
        parts = (each.split(batch.lengths) for each in (batch.log_probs.dense(), batch.values[:, None]))
        keys = iter(batch.keys.split(batch.lengths) if retriever else ())
        for number, log_probs, tokens in zip(batch.pairs, *parts, strict=True):
            at_tokens, retrieved, source = log_probs.gather(1, tokens), None, sources[number]
            if retriever:
                state = retriever.first_states(codec.encode_sources([codec.stand_ins(source).hide(source)]))
                rows, model = (
                    torch.arange(len(tokens), device=tokens.device),
                    (Queries(next(keys)), DenseLogProbs(log_probs)),
                )
                retrieved = retriever(*model, rows, state.to(tokens.device), Draws([], []), chain=True)
                at_tokens = retrieved.clean.log_probs(tokens, at_tokens)
            yield number, Forced(tokens, at_tokens, retrieved)


def token_texts(codec: Codec, pair: Pair, ids: list[int]) -> list[str]:
    """The target, cut where its tokens end. A character or stand-in of several tokens goes to the last."""
    stand_ins, text, ends = codec.stand_ins(*pair), pair[1], [0]
    for count in range(1, len(ids)):
        so_far = stand_ins.restore(codec.decode_translation(ids[:count]))
        agrees = len(so_far) <= len(text) and all(a in (b, LOST) for a, b in zip(so_far, text, strict=False))
        ends.append(max(ends[-1], len(so_far)) if agrees else ends[-1])
    return [text[start:end] for start, end in zip(ends, [*ends[1:], len(text)], strict=True)][: len(ids)]
