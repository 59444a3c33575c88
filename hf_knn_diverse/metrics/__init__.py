"""From lists of candidates to numbers. Only the pseudo-log-likelihood imports torch.

`candidates` holds one list of texts for each sentence, best first, and `references` holds one text or
several for each sentence. `evaluate_candidates` computes every metric at once.
"""

from hf_knn_diverse.metrics.bleu_scores import Bleu, bleu, corpus_bleu, length_ratio, median_bleu, oracle_bleu
from hf_knn_diverse.metrics.chrf_scores import chrf, mbr_chrf, oracle_chrf, worst_chrf
from hf_knn_diverse.metrics.comet import CometScorer
from hf_knn_diverse.metrics.diversity import distinct_candidates, distinct_n, dp
from hf_knn_diverse.metrics.fluency import pll
from hf_knn_diverse.metrics.loading import EVALUATE_MODULE, load
from hf_knn_diverse.metrics.placeholders import placeholder_match_rate
from hf_knn_diverse.metrics.report import evaluate_candidates
from hf_knn_diverse.settings import PLL_MODEL

__all__ = [
    "EVALUATE_MODULE",
    "PLL_MODEL",
    "Bleu",
    "CometScorer",
    "bleu",
    "chrf",
    "corpus_bleu",
    "distinct_candidates",
    "distinct_n",
    "dp",
    "evaluate_candidates",
    "length_ratio",
    "load",
    "mbr_chrf",
    "median_bleu",
    "oracle_bleu",
    "oracle_chrf",
    "placeholder_match_rate",
    "pll",
    "worst_chrf",
]
