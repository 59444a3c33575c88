"""Translating, and gathering the evidence for each candidate."""

from collections.abc import Iterable
from typing import Any

from hf_knn_diverse.explanation.evidence import tokens_with_evidence
from hf_knn_diverse.page.rendering import Explanation, one_page_of, segment_of
from hf_knn_diverse.translator import DiverseTranslator


def explain(
    translator: DiverseTranslator, sources: str | Iterable[str], n: int = 5, **options: Any
) -> Explanation:
    """Translate as `translator(sources, n=n, **options)` does. Blank sources are left out."""
    store, task = translator.require_store(), translator.task
    texts = [sources] if isinstance(sources, str) else filter(str.strip, sources)
    chosen = one_page_of(texts)
    settings = translator.settings(n=n, **options)
    options["glossary"] = settings.glossary  # read once
    plain = translator(chosen, weight=0, examples=0, tuned=False)
    segments = []
    for each, alone in zip(translator(chosen, n=n, **options), plain, strict=True):
        segment = segment_of(each, tokens_with_evidence(translator.extractor, store, settings, each))
        stored = store.targets_of(each.source)
        for candidate in segment["candidates"]:
            candidate["stored"] = candidate["text"].strip() in stored
        segments.append(segment | {"without_store": alone.texts[0]})
    return Explanation(segments, task.source_lang, task.target_lang)
