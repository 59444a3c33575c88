"""Checking a user's own model and device against stock `generate`."""

import tempfile
from pathlib import Path

import torch
from transformers import GenerationConfig, PreTrainedModel, PreTrainedTokenizerBase

from hf_knn_diverse import sample
from hf_knn_diverse.corpus import iter_pairs
from hf_knn_diverse.datastore.store import Datastore
from hf_knn_diverse.translator import DiverseTranslator

_PAIRS = 6
_TOKENS = 12
_MOST_DIFFERENCE = {True: 0.01, False: 0.25}  # in nats for each token, by whether the model is in float32


def self_check(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    source_lang: str,
    target_lang: str,
    template: str | None = None,
    key_layer: str = "ffn",
) -> list[tuple[bool, str]]:
    """Whether each check passed, and what it found. The sample's language does not matter to either."""
    pairs = list(iter_pairs(sample.HELD_OUT, "en", "de"))[:_PAIRS]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        store = Datastore.build(
            model, tokenizer, pairs, Path(folder, "store"), source_lang=source_lang, target_lang=target_lang,
            template=template, key_layer=key_layer, split_sentences=False, examples=0,
        )  # fmt: skip
        translator = DiverseTranslator(model, tokenizer, store)
        sources = [source for source, _ in pairs]
        difference, recalled = _difference_from_stock(translator, sources), _recalled(translator, sources)
    limit = _MOST_DIFFERENCE[model.dtype == torch.float32]
    return [
        (True, f"The prompt is {store.task.template!r}, on {model.device} in {model.dtype}."),
        (
            difference < limit,
            f"Our engine and stock generate differ by {difference:.1e} nats a token (limit {limit}).",
        ),
        (
            recalled == len(pairs),
            f"Retrieval alone gave back {recalled} of {len(pairs)} stored translations.",
        ),
    ]


def _difference_from_stock(translator: DiverseTranslator, sources: list[str]) -> float:
    """The greatest, over the best hypotheses of a beam search. Stock `generate` is forced along each."""
    settings = translator.settings(
        search="beam", beams=3, weight=0, max_new_tokens=_TOKENS, keep_placeholders=False
    )
    sentences, codec, model = (
        translator.searcher.prepare(sources, settings),
        translator.codec,
        translator.model,
    )
    differences = []
    for sentence, found in zip(sentences, translator.searcher(sentences, settings), strict=True):
        best, ids = found.hypotheses[0], torch.tensor([sentence.ids], device=model.device)
        start = {"decoder_input_ids": ids.new_tensor([codec.start_ids])} if codec.is_encoder_decoder else {}
        path = [*(codec.start_ids or sentence.ids), *best.tokens]
        config = GenerationConfig(
            max_new_tokens=len(best.tokens), num_beams=1, do_sample=False, output_logits=True,
            return_dict_in_generate=True, pad_token_id=codec.pad_id,
        )  # fmt: skip
        output = model.generate(
            ids, attention_mask=torch.ones_like(ids), **start, generation_config=config,
            logits_processor=[_Forcing(path)],
        )  # fmt: skip
        logits = torch.cat(output.logits).float().index_fill(1, ids.new_tensor(codec.banned_ids), -torch.inf)
        total = logits.log_softmax(1).gather(1, ids.new_tensor(best.tokens)[:, None]).sum()
        differences.append(abs(float(total) - best.total_log_prob) / len(best.tokens))
    return max(differences)


class _Forcing:
    def __init__(self, path: list[int]) -> None:
        self._path = path

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        return torch.full_like(scores, -torch.inf).index_fill(
            1, input_ids.new_tensor(self._path[input_ids.shape[1]]), 0
        )


def _recalled(translator: DiverseTranslator, sources: list[str]) -> int:
    """Compared as tokens, since a tokenizer may respell a text."""
    settings = translator.settings(
        beams=1, k=1, weight=1, temperature=1, max_new_tokens=200, keep_placeholders=False
    )
    found = translator.searcher(translator.searcher.prepare(sources, settings), settings)
    stored = translator.codec.encode_targets([target for _, target in translator.require_store().pairs()])
    return sum(each.hypotheses[0].tokens == tokens for each, tokens in zip(found, stored, strict=True))
