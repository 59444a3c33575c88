"""Diverse beam search for `model.generate(custom_generate=group_beam_search)`."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import (
    EosTokenCriteria,
    GenerationConfig,
    LogitsProcessorList,
    MaxLengthCriteria,
    PreTrainedModel,
    StoppingCriteriaList,
)
from transformers.generation import GenerateBeamDecoderOnlyOutput, GenerateBeamEncoderDecoderOutput
from transformers.utils import ModelOutput

from hf_knn_diverse.engines.base import DenseLogProbs, Prompts
from hf_knn_diverse.engines.choice import Engines
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.generation.knn_processor import KNNLogitsProcessor
from hf_knn_diverse.generation.logits_processors import Processors
from hf_knn_diverse.models.adapters import check_generates_plainly
from hf_knn_diverse.models.inference_copy import inference_copy
from hf_knn_diverse.protocols import LogProbs
from hf_knn_diverse.search.beams import Beams, Hypothesis
from hf_knn_diverse.search.loop import search
from hf_knn_diverse.search.strategies.groups import GroupBeamSearch, GroupRules

_FEWEST_ROWS_TO_PACK = 4  # packing weights costs about as much as a few steps
_KNOWN_INPUTS = ("attention_mask", "decoder_attention_mask", "position_ids", "labels")
_UNSUPPORTED: dict[str, tuple] = {  # with the values that change nothing
    "guidance_scale": (1,),
    "force_words_ids": (),
    "constraints": (),
    "penalty_alpha": (0,),
    "dola_layers": (),
    "prompt_lookup_num_tokens": (),
}


def group_beam_search(
    model: PreTrainedModel,
    input_ids: Tensor,
    logits_processor: LogitsProcessorList,
    stopping_criteria: StoppingCriteriaList,
    generation_config: GenerationConfig,
    inputs_tensor: Tensor | None = None,
    **model_kwargs: Any,
) -> Tensor | ModelOutput:
    """Beam search in `num_beam_groups` groups that `diversity_penalty` pushes apart.

    It returns the sequences that transformers 4.56 returned for the same call. With a `KNNLogitsProcessor`
    among the processors, the penalty applies to the interpolated scores.
    """
    config = generation_config
    rules = _rules_of(config, input_ids.shape[1])
    check_generates_plainly(model)
    prompts = _prompts_of(model, input_ids, model_kwargs, rules.beams)
    knn, others = _split_processors(model, logits_processor)
    keep_scores = bool(config.return_dict_in_generate and config.output_scores)
    processors = Processors(others, input_ids, rules.pad_id, keep_scores)
    criteria = StoppingCriteriaList(c for c in stopping_criteria if type(c) is not EosTokenCriteria)
    sources = _sentences(prompts, inputs_tensor)
    logits: list[Tensor] | None = [] if config.return_dict_in_generate and config.output_logits else None
    strategy = GroupBeamSearch(len(prompts.ids), rules, processors.scorer)

    def log_probs_of(beams: Beams) -> LogProbs:
        if processors.are_idle(beams) and logits is None:
            return engine.log_probs(strategy.shortlist_size)
        of_rows = engine.logits()
        if logits is not None:
            logits.append(of_rows[beams.rows.flatten()])
        return DenseLogProbs(processors.before_penalty(beams, of_rows))

    def must_stop(beams: Beams) -> np.ndarray:
        if [type(each) for each in criteria] == [MaxLengthCriteria]:  # needs no sequences from the device
            return np.array(input_ids.shape[1] + beams.length >= criteria.max_length)
        scores = None if processors.scores is None else tuple(processors.scores)
        return criteria(processors.sequences(beams), scores).view(beams.alive.shape).cpu().numpy()

    retrieval: dict[str, Any] = {}
    if knn and knn.retriever.settings.weight != 0:
        knn.check_prompts(sources if inputs_tensor is not None or not model.config.is_encoder_decoder else ())
        forced_steps = knn.store.calibration.start_length - input_ids.shape[1]
        retrieval = {"retriever": knn.retriever, "seed": knn.seed, "forced_steps": forced_steps}
    pack = len(input_ids) >= _FEWEST_ROWS_TO_PACK and not torch.is_autocast_enabled("cpu")
    engines = Engines(
        inference_copy(model, pack), knn.store.key_layer if knn else None, is_exact=not retrieval
    )
    with engines.start(prompts, rules.beams) as engine:
        results = search(engine, strategy, sources, must_stop, log_probs_of=log_probs_of, **retrieval)
    found = [each.hypotheses for each in results]
    sequences, sequence_scores, beam_indices = _as_tensors(found, prompts.ids, rules, config)
    if not config.return_dict_in_generate:
        return sequences
    is_seq2seq = model.config.is_encoder_decoder
    return (GenerateBeamEncoderDecoderOutput if is_seq2seq else GenerateBeamDecoderOnlyOutput)(
        sequences=sequences,
        sequences_scores=sequence_scores,
        scores=None if processors.scores is None else tuple(processors.scores),
        logits=None if logits is None else tuple(logits),
        beam_indices=beam_indices,
    )


def _rules_of(config: GenerationConfig, prompt_length: int) -> GroupRules:
    beams = config.num_beams
    groups = 1 if config.num_beam_groups is None else config.num_beam_groups
    penalty = config.diversity_penalty or 0.0
    if not isinstance(groups, int) or groups < 1 or beams % groups:
        raise UserError(f"num_beam_groups must divide num_beams, and {groups} does not divide {beams}.")
    if not 0 <= penalty < math.inf:
        raise UserError(f"diversity_penalty must be 0 or more, not {penalty}.")
    if config.num_return_sequences > beams:
        raise UserError(f"num_return_sequences is {config.num_return_sequences}, above num_beams ({beams}).")
    if config.do_sample:
        raise UserError("Group beam search does not sample. Pass do_sample=False.")
    for name, harmless in _UNSUPPORTED.items():
        if getattr(config, name, None) not in (None, *harmless):
            raise UserError(f"Group beam search does not support {name}. Leave it out.")
    if config.return_dict_in_generate and (config.output_attentions or config.output_hidden_states):
        raise UserError(
            "Group beam search shares rows between beams, so it returns no attentions or hidden states. "
            "Run the model on the returned sequences to get them."
        )
    end_ids = [] if config._eos_token_tensor is None else config._eos_token_tensor.flatten().tolist()
    pad_id = 0 if config._pad_token_tensor is None else int(config._pad_token_tensor)
    most_new_tokens = config.max_length - prompt_length
    return GroupRules(
        beams, groups, penalty, end_ids, pad_id, most_new_tokens, config.length_penalty, config.early_stopping
    )


def _prompts_of(model: PreTrainedModel, input_ids: Tensor, inputs: dict[str, Any], beams: int) -> Prompts:
    """The input with one row per sentence: `generate` has repeated each for every beam."""

    def first_beams(name: str) -> Tensor | None:
        return None if inputs.get(name) is None else inputs[name][::beams]

    for name, value in inputs.items():
        is_for_decoder = not model.config.is_encoder_decoder or name.startswith(("decoder_", "cross_attn"))
        if isinstance(value, Tensor) and is_for_decoder and name not in _KNOWN_INPUTS:
            raise UserError(f"Group beam search does not support {name}. Pass input_ids and attention_mask.")
    if model.config.is_encoder_decoder:
        states = inputs["encoder_outputs"][0][::beams].contiguous()
        masks = first_beams("decoder_attention_mask"), first_beams("attention_mask")
        fits = masks[1] is not None and masks[1].shape == states.shape[:2]  # Whisper's is of its audio frames
        return Prompts(input_ids[::beams], masks[0], None, masks[1] if fits else None, states)
    return Prompts(input_ids[::beams], first_beams("attention_mask"))


def _split_processors(
    model: PreTrainedModel, processors: LogitsProcessorList
) -> tuple[KNNLogitsProcessor | None, list[Any]]:
    knn = [processor for processor in processors if isinstance(processor, KNNLogitsProcessor)]
    others = [processor for processor in processors if processor not in knn]
    if len(knn) > 1:
        raise UserError("Group beam search takes one KNNLogitsProcessor. Build one store from all the pairs.")
    for processor in knn:
        processor.check_usable_with(model)
    return next(iter(knn), None), others


def _sentences(prompts: Prompts, source_ids: Tensor | None) -> list[list[int]]:
    """The unpadded tokens that identify each sentence."""
    ids, mask = prompts.ids, prompts.mask
    if prompts.encoder_states is not None and source_ids is not None and source_ids.ndim == 2:
        ids, mask = source_ids.long().abs(), prompts.encoder_mask
    if mask is None or mask.shape != ids.shape:
        return ids.tolist()
    return [row[kept.bool()].tolist() for row, kept in zip(ids, mask, strict=True)]


def _as_tensors(
    found: list[list[Hypothesis]], prompts: Tensor, rules: GroupRules, config: GenerationConfig
) -> tuple[Tensor, Tensor, Tensor]:
    """Sequences, their scores, and the row of the full layout that each token extended."""
    wanted = config.num_return_sequences
    void = Hypothesis([], -math.inf, -math.inf, [], truncated=False)  # processors may leave too few sequences
    best = [hypothesis for hypotheses in found for hypothesis in (hypotheses + [void] * wanted)[:wanted]]
    # As in 4.56, a sequence ends with the first EOS id, whatever stopped it, if there is room.
    generated = [
        [*(h.tokens if h.truncated else h.tokens[:-1]), *rules.end_ids[:1]][: rules.most_new_tokens]
        for h in best
    ]
    tokens = torch.full((len(best), max(map(len, generated))), rules.pad_id)
    beam_indices = torch.full_like(tokens, -1)
    for row, hypothesis in enumerate(best):
        tokens[row, : len(generated[row])] = torch.tensor(generated[row])
        origins = torch.tensor(hypothesis.origins) + row // wanted * rules.beams
        beam_indices[row, : len(origins)] = origins
    device = prompts.device
    sequences = torch.cat([prompts.repeat_interleave(wanted, 0), tokens.to(device)], 1)
    return sequences, torch.tensor([h.score for h in best], device=device), beam_indices.to(device)
