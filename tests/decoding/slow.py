"""The slow, obvious twins of the search: no cache, no shared rows, no shortlists."""

import numpy as np
import torch

from hf_knn_diverse.models.architectures import key_module
from tests.tiny import EOS


def model_step(model, source, generated, key_layer="ffn"):
    """The next-token probabilities and the query, from one unpadded pass over everything."""
    seen = []
    with key_module(model, key_layer).register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        if model.config.is_encoder_decoder:
            inputs = {"input_ids": [source], "decoder_input_ids": [[EOS, *generated]]}
        else:
            inputs = {"input_ids": [[*source, *generated]]}
        with torch.no_grad():
            logits = model(
                **{name: torch.tensor(ids) for name, ids in inputs.items()}, use_cache=False
            ).logits
    return logits[0, -1].double().softmax(0).numpy(), seen[0].flatten(0, 1)[-1]


def papers_rule(p_model, query, store, k, weight, temperature, uniquify=False):
    everything = store.search(query[None], store.key_count)
    distances = everything.distances[0, :k].double().numpy()
    p_knn = np.zeros_like(p_model)
    for distance, token in zip(distances, everything.tokens[0, :k].tolist(), strict=True):
        vote = np.exp(-(distance - distances[0]) / temperature)
        p_knn[token] = max(p_knn[token], vote) if uniquify else p_knn[token] + vote
    return weight * p_knn / p_knn.sum() + (1 - weight) * p_model


def diverse_beam_search(probabilities, groups, size, penalty, steps, end_ids, pad_id):
    """(score, tokens), best first. `probabilities` maps a prefix to its next-token distribution."""
    live = [[(0.0, [])] for _ in range(groups)]
    finished = [[] for _ in range(groups)]
    for step in range(1, steps + 1):
        chosen = []
        for group in range(groups):
            continuations = [
                (total + np.log(p) - penalty * chosen.count(token), [*prefix, token])
                for total, prefix in live[group]
                for token, p in enumerate(probabilities(prefix))
                if p > 0
            ]
            continuations.sort(reverse=True)
            finished[group] += [
                (total / step, ids) for total, ids in continuations[:size] if ids[-1] in end_ids
            ]
            finished[group] = sorted(finished[group], reverse=True)[:size]
            live[group] = [each for each in continuations if each[1][-1] not in end_ids][:size]
            chosen += [ids[-1] for _, ids in live[group]] or [pad_id] * size
            if (
                live[group]
                and len(finished[group]) == size
                and finished[group][-1][0] >= continuations[0][0] / step
            ):
                live[group] = []
    for group in range(groups):
        cut_off = [(total / steps, ids) for total, ids in live[group]]
        finished[group] = sorted(finished[group] + cut_off, reverse=True)[:size]
    return sorted((each for group in finished for each in group), reverse=True)
