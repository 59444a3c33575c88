"""BLEU of the first, the best and the median candidate, and the length ratio."""

from dataclasses import dataclass

import numpy as np
from sacrebleu.metrics import BLEU

from hf_knn_diverse.metrics.inputs import Lists, Texts, paired
from hf_knn_diverse.metrics.measures import Measure, mean, pooled, score
from hf_knn_diverse.metrics.ngrams import count_ngrams, ngram_totals
from hf_knn_diverse.metrics.tokenization import WordSplitter

ORDER = 4
# BLEU's sufficient statistics: matches for each order, n-grams for each order, the reference's length.
MATCHES, TOTALS, LENGTH, REFERENCE_LENGTH = slice(0, ORDER), slice(ORDER, 2 * ORDER), ORDER, 2 * ORDER
STATISTICS = 2 * ORDER + 1


@dataclass(frozen=True)
class Bleu:
    score: float
    signature: str


def corpus_bleu(
    hypotheses: Texts, references: Texts, target_lang: str | None = None, tokenize: str | None = None
) -> Bleu:
    """sacrebleu's corpus BLEU and its signature. Of a list of candidates, the first counts."""
    lists, references = paired(hypotheses, references, target_lang)
    split = WordSplitter(references, target_lang, tokenize)
    measure = bleu_measures([texts[:1] for texts in lists], references, split)["bleu"]
    return Bleu(score(measure, len(lists)), split.signature(references))


def bleu(
    candidates: Texts, references: Texts, target_lang: str | None = None, tokenize: str | None = None
) -> float:
    """BLEU@1: the corpus BLEU of the first candidates."""
    return corpus_bleu(candidates, references, target_lang, tokenize).score


def oracle_bleu(
    candidates: Texts, references: Texts, target_lang: str | None = None, tokenize: str | None = None
) -> float:
    """BLEU@N: the corpus BLEU of each list's candidate with the highest sentence BLEU."""
    return _score("oracle_bleu", candidates, references, target_lang, tokenize)


def median_bleu(
    candidates: Texts, references: Texts, target_lang: str | None = None, tokenize: str | None = None
) -> float:
    """MedBLEU: the corpus BLEU of each list's median candidate, or the better of its middle two."""
    return _score("median_bleu", candidates, references, target_lang, tokenize)


def length_ratio(
    candidates: Texts, references: Texts, target_lang: str | None = None, tokenize: str | None = None
) -> float:
    """AveLen: the mean ratio of a candidate's length in words to its reference's."""
    return _score("length_ratio", candidates, references, target_lang, tokenize)


def bleu_measures(candidates: Lists, references: Lists, split: WordSplitter) -> dict[str, Measure]:
    first, best, median, ratios = [], [], [], []
    for texts, answers in zip(candidates, references, strict=True):
        statistics = _statistics([split(text) for text in texts], [split(text) for text in answers])
        ranking = np.argsort(-bleu_formula(statistics, effective_order=True), kind="stable")
        first.append(statistics[0])
        best.append(statistics[ranking[0]])
        median.append(statistics[ranking[(len(texts) - 1) // 2]])
        lengths, reference_lengths = statistics[:, LENGTH], statistics[:, REFERENCE_LENGTH]
        ratios.append(np.mean(lengths / reference_lengths) if reference_lengths.all() else np.nan)
    return {
        "bleu": pooled(first, bleu_formula),
        "oracle_bleu": pooled(best, bleu_formula),
        "median_bleu": pooled(median, bleu_formula),
        "length_ratio": mean(ratios),
    }


def bleu_formula(statistics: np.ndarray, effective_order: bool = False) -> np.ndarray:
    """sacrebleu's score for each row of (rows, STATISTICS). Its sentence BLEU uses the effective order."""
    scores = (
        BLEU.compute_bleu(
            row[MATCHES],
            row[TOTALS],
            row[LENGTH],
            row[REFERENCE_LENGTH],
            "exp",
            effective_order=effective_order,
        )
        for row in statistics.astype(int).tolist()
    )
    return np.array([each.score for each in scores])


def _statistics(candidates: Lists, references: Lists) -> np.ndarray:
    """(candidates, STATISTICS) for one sentence, from texts that are split into words."""
    n = len(candidates)
    matches = [
        np.minimum(counts[:n], counts[n:].max(axis=0)).sum(axis=1)
        for counts in count_ngrams(candidates + references, ORDER)
    ]
    closest = [
        min((abs(len(each) - len(words)), len(each)) for each in references)[1] for words in candidates
    ]
    return np.column_stack([*matches, ngram_totals(candidates, ORDER), closest])


def _score(
    name: str, candidates: Texts, references: Texts, target_lang: str | None, tokenize: str | None
) -> float:
    lists, references = paired(candidates, references, target_lang)
    split = WordSplitter(references, target_lang, tokenize)
    return score(bleu_measures(lists, references, split)[name], len(lists))
