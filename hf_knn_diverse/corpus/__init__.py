"""Sentence pairs in, from any format. A format's library is imported when a file needs it."""

from hf_knn_diverse.corpus.entries import ReadOptions
from hf_knn_diverse.corpus.pairs import Corpora, iter_pairs, read_parallel
from hf_knn_diverse.documents.filling import fill_document

__all__ = ["Corpora", "ReadOptions", "fill_document", "iter_pairs", "read_parallel"]
