"""Parallel text in, candidates out. A format's library is imported when a file needs it."""

from hf_knn_diverse.corpus.candidates import (
    Candidate,
    OutputFormat,
    Translation,
    read_translations,
    write_translations,
)
from hf_knn_diverse.corpus.documents import FillReport, fill_document, is_document, untranslated_lines
from hf_knn_diverse.corpus.entries import Pair, ReadOptions
from hf_knn_diverse.corpus.files import open_output, read_lines
from hf_knn_diverse.corpus.pairs import Corpora, iter_pairs, read_parallel
from hf_knn_diverse.corpus.placeholders import PLACEHOLDER, placeholders_match
from hf_knn_diverse.corpus.segments import read_segments

__all__ = [
    "PLACEHOLDER",
    "Candidate",
    "Corpora",
    "FillReport",
    "OutputFormat",
    "Pair",
    "ReadOptions",
    "Translation",
    "fill_document",
    "is_document",
    "iter_pairs",
    "open_output",
    "placeholders_match",
    "read_lines",
    "read_parallel",
    "read_segments",
    "read_translations",
    "untranslated_lines",
    "write_translations",
]
