"""The slow, obvious versions of the search: no cache, no shared rows, no shortlists."""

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


class SharingDecoder:
    """The rule of `share_states` for one sentence, row by row, through the model's own modules.

    A row shares the nearest earlier state with its last token, if their squared distance is under
    min(growth * its rank, most) times its mean one to all earlier states.
    """

    def __init__(self, model, source, growth, most):
        self.model, self.growth, self.most, self.rows_that_shared = model, growth, most, 0
        self.encoded = model.get_encoder()(torch.tensor([source]))[0]
        self.is_t5 = model.config.model_type == "t5"
        self.blocks = model.decoder.block if self.is_t5 else model.model.decoder.layers
        self.known = [[] for _ in self.blocks]
        self.pasts = [[]]  # for each row and position: its token, and what each block's attention reads

    def step(self, parents, tokens):
        """Each new row's query."""
        self.pasts = [[*self.pasts[p], (int(token), [])] for p, token in zip(parents, tokens, strict=True)]
        return torch.stack([self._query(rank, past) for rank, past in enumerate(self.pasts)])

    def _query(self, rank, past):
        token, inputs = past[-1]
        state = read = self._embedded([each for each, _ in past])
        for number, known in enumerate(self.known):
            inputs.append(read)
            state, seen = self._attend(number, state, torch.stack([each[number] for _, each in past]))
            distances = [float((seen - other["seen"]).square().sum()) for other in known]
            limit = min(self.growth * rank, self.most) * np.mean(distances or 0)
            near = [(d, i) for i, d in enumerate(distances) if known[i]["token"] == token and d < limit]
            self.rows_that_shared += bool(near)
            if not near:
                after, query = self._rest_of_block(number, state)
                known.append(
                    {"token": token, "seen": seen, "change": after - state, "after": after, "query": query}
                )
            shared = known[min(near)[1] if near else -1]
            state, read = state + shared["change"], shared["after"]
        return shared["query"]

    def _embedded(self, tokens):
        seen = []
        with self.blocks[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            self.model(
                encoder_outputs=(self.encoded,), decoder_input_ids=torch.tensor([tokens]), use_cache=False
            )
        return seen[0][0, -1]

    def _attend(self, number, state, history):
        """The state after self-attention, and as cross-attention sees it."""
        block = self.blocks[number]
        if self.is_t5:
            bias = self.blocks[0].layer[0].SelfAttention.compute_bias(len(history), len(history))
            normed = block.layer[0].layer_norm(history[None])
            state = state + block.layer[0].SelfAttention(normed, position_bias=bias)[0][0, -1]
            return state, block.layer[1].layer_norm(state)
        if self.model.config.model_type == "mbart":
            state = state + block.self_attn(block.self_attn_layer_norm(history[None]))[0][0, -1]
            return state, block.encoder_attn_layer_norm(state)
        state = block.self_attn_layer_norm(state + block.self_attn(history[None])[0][0, -1])
        return state, state

    def _rest_of_block(self, number, state):
        block, state = self.blocks[number], state[None, None]
        if self.is_t5:
            state = block.layer[1](state, self.encoded)[0]
            return block.layer[2](state)[0, 0], block.layer[2].layer_norm(state)[0, 0]
        norms = block.encoder_attn_layer_norm, block.final_layer_norm
        same = (lambda x: x,) * 2
        before, after = (norms, same) if self.model.config.model_type == "mbart" else (same, norms)
        state = after[0](state + block.encoder_attn(before[0](state), self.encoded)[0])
        query = before[1](state)
        return after[1](state + block.fc2(block.activation_fn(block.fc1(query))))[0, 0], query[0, 0]
