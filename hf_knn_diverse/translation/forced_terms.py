"""Telling whether a glossary's term has found its place.

A search is rewarded for each term, which suffices where the model finds the term plausible. Any other is left
out, or lands in the wrong place. Its sentence is then searched again with the term required, and written into
the source, from where a model copies it to the right place, at the price of worse retrieval.
"""

from dataclasses import replace

from hf_knn_diverse.results import Translation
from hf_knn_diverse.text.glossary import Glossary
from hf_knn_diverse.text.lengths import length_of

_LEAST_SCORE = -0.6  # nats for each token
_LONG_SOURCE = 80  # letters; beyond that, one forced term moves the mean less and less
_MARGIN = 0.3  # a copied term costs the model nothing, so it must win by this much


def needs_terms_in_source(translation: Translation, glossary: Glossary, n: int) -> bool:
    first, terms = translation.candidates[0], glossary.terms_in(translation.source)
    if not terms or translation.error or len(translation.candidates) < n:
        return bool(terms) and not translation.error
    is_unlikely = first.score < _LEAST_SCORE * min(_LONG_SOURCE / max(length_of(translation.source), 1), 1)
    return is_unlikely or any(first.faults) or bool(glossary.missing(terms, first.text, in_compounds=False))


def more_natural(
    rewarded: Translation, copied: Translation | None, glossary: Glossary, n: int
) -> Translation:
    """A compound counts against one, since it may be the model's own word: `Zwischenablage` for `Ablage`."""
    if copied is None or copied.error:
        return rewarded
    terms = glossary.terms_in(rewarded.source)

    def rank(translation: Translation, margin: float) -> tuple:
        first = translation.candidates[0]
        in_compounds = len(glossary.missing(terms, first.text, in_compounds=False))
        return (
            len(glossary.missing(terms, first.text)),
            first.faults,
            margin + 2 * _MARGIN * in_compounds - first.score,
        )

    is_copy_better = rank(copied, _MARGIN) < rank(rewarded, 0) and not rewarded.candidates[0].stored
    best, other = (copied, rewarded) if is_copy_better else (rewarded, copied)
    more = [x for x in other.candidates if x.text not in best.texts and not glossary.missing(terms, x.text)]
    return replace(best, candidates=[*best.candidates, *more][:n], related=rewarded.related)
