"""A glossary from anything that holds pairs."""

from collections.abc import Mapping

from hf_knn_diverse.corpus.entries import DEFAULT_OPTIONS, ReadOptions
from hf_knn_diverse.corpus.pairs import Corpora, iter_pairs
from hf_knn_diverse.text.glossary import Glossary


def read_glossary(
    terms: Corpora | Glossary, source_lang: str, target_lang: str, options: ReadOptions = DEFAULT_OPTIONS
) -> Glossary:
    """From a corpus in any format, pairs, or a dict. In a dict, None marks a term as not to be translated."""
    if isinstance(terms, Glossary):
        return terms
    if isinstance(terms, Mapping) and not hasattr(terms, "with_format"):
        terms = [(source, source if target is None else target) for source, target in terms.items()]
    return Glossary(iter_pairs(terms, source_lang, target_lang, options), source_lang, target_lang)
