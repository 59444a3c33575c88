"""The keys of some pairs: of each as a whole, and of the sentences of those that are paragraphs."""

from collections.abc import Callable, Sequence

import torch

from hf_knn_diverse.datastore.files.shard import Passage, Record, Shard
from hf_knn_diverse.engines.extraction import Extracted, KeyExtractor
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.accelerators import without_accelerator
from hf_knn_diverse.text.alignment import aligned_sentences
from hf_knn_diverse.text.lines import line_spans, unwrapped
from hf_knn_diverse.text.source_text import normalized
from hf_knn_diverse.tokenization.task import Task

_MOST_LOSS_BY_SPLITTING = 0.4  # nats for each token; sentences that are paired wrongly lose several


def shard_of(
    pairs: Sequence[Pair],
    extractor: KeyExtractor,
    split_sentences: bool,
    progress: Callable[[int], object] | None = None,
) -> Shard:
    """A pair is left out if it is too long for the model, both whole and as sentences."""
    wholes = extractor.extract(list(map(as_searched, pairs)), progress)
    aligned = [_sentences(pair, extractor.codec.task, split_sentences) for pair in pairs]
    texts = [each.text_in(pair) for pair, sentences in zip(pairs, aligned, strict=True) for each in sentences]
    of_sentences = iter(extractor.extract(list(map(as_searched, texts))))
    records, kept = [], []
    for pair, whole, sentences in zip(pairs, wholes, aligned, strict=True):
        parts = [next(of_sentences) for _ in sentences]
        found = [(Record.whole(pair, 0).passages[0], whole)] if whole else []
        if all(parts) and _are_as_likely(list(filter(None, parts)), whole):
            found += zip(sentences, filter(None, parts), strict=True)
        if found:
            passages = [at._replace(length=len(each.keys)) for at, each in found]
            records.append(Record(pair, passages))
            kept += [each for _, each in found]
    if not kept:
        return Shard.of([], torch.empty(0, 0).half(), torch.empty(0), torch.empty(0), torch.empty(0, 2))
    by_key = zip(*((each.keys, each.values, each.predictions, each.log_probs) for each in kept), strict=True)
    return Shard.of(records, *map(torch.cat, by_key))


def passage_sources(pairs: Sequence[Pair], task: Task, split_sentences: bool) -> list[str]:
    sentences = (each.text_in(pair) for pair in pairs for each in _sentences(pair, task, split_sentences))
    return [as_searched(each)[0] for each in (*pairs, *sentences)]


def _sentences(pair: Pair, task: Task, split_sentences: bool) -> list[Passage]:
    aligned = aligned_sentences(*pair, task.source_lang, task.target_lang) if split_sentences else []
    return [Passage(*spans, 0) for spans in aligned]


def as_searched(pair: Pair) -> Pair:
    """The pair as the translator would see it: in NFC, without an accelerator, and unwrapped."""
    source, target = without_accelerator((normalized(pair[0]), normalized(pair[1])))
    return (unwrapped(source), unwrapped(target)) if len(line_spans(source)) == 1 else (source, target)


def _are_as_likely(sentences: Sequence[Extracted], whole: Extracted | None) -> bool:
    """Lengths cannot tell that a translator swapped two sentences, but the model can."""
    if not whole:
        return True
    loss = whole.log_probs[:, 0].sum() - sum(each.log_probs[:, 0].sum() for each in sentences)
    return bool(loss <= _MOST_LOSS_BY_SPLITTING * len(whole.keys))
