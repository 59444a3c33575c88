"""Aligned text: `train.en` and `train.de`, one segment a line."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path

from hf_knn_diverse.corpus.entries import Entry, Request
from hf_knn_diverse.corpus.languages import require_languages
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.kinds import format_suffix
from hf_knn_diverse.files.reading import read_lines
from hf_knn_diverse.text.languages import same_language

_NAME = re.compile(
    r"(?P<prefix>.+?)\.(?P<language>(?!txt|gz)[a-z]{2,3}(?:[-_]\w+)*)(?:\.txt)?(?:\.gz)?", re.I
)


def prefix_of(path: Path, request: Request) -> Path:
    """`train` for `train.en.gz`. Any other path stays as it is."""
    name = _NAME.fullmatch(path.name)
    if name and path.is_file() and any(same_language(name["language"], code) for code in request.languages):
        prefix = path.with_name(name["prefix"])
        if (
            format_suffix(path) != ".txt" or len(files_by_language(prefix)) > 1
        ):  # `de-en.txt` alone is a table
            return prefix
    return path


def files_by_language(prefix: Path) -> dict[str, Path]:
    """The files that share a prefix. A plain file wins over its gzipped copy."""
    paths = sorted(prefix.parent.glob(glob.escape(prefix.name) + ".*"), reverse=True)
    return {
        name["language"]: path
        for path in paths
        if (name := _NAME.fullmatch(path.name)) and name["prefix"] == prefix.name
    }


def read_aligned(prefix: Path, request: Request) -> Iterator[Entry]:
    """Check at once that the two files line up, and read them on demand."""
    files = files_by_language(prefix)
    source, target = (files[code] for code in require_languages(request, files, f"{prefix}.*"))
    encoding = request.options.encoding
    source_lines, source_used = _count_lines(source, encoding)
    target_lines, target_used = _count_lines(target, encoding)
    if source_lines != target_lines and source_used != target_used:
        raise UserError(
            f"{source} has {source_lines} lines and {target} has {target_lines}. "
            "Aligned files need the same number: look for a missing or a split line."
        )
    return zip(read_lines(source, encoding), read_lines(target, encoding), strict=False)


def _count_lines(path: Path, encoding: str) -> tuple[int, int]:
    """The number of lines, with and without the blank ones that an editor may leave at the end."""
    total = used = 0
    for total, line in enumerate(read_lines(path, encoding), 1):
        if line.strip():
            used = total
    return total, used
