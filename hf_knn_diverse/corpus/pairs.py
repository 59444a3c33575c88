"""From anything that holds parallel text to clean pairs."""

import logging
import pkgutil
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hf_knn_diverse.corpus.aligned import files_by_language, prefix_of, read_aligned
from hf_knn_diverse.corpus.entries import DEFAULT_OPTIONS, Entry, ReadOptions, Request, Skipped
from hf_knn_diverse.documents.filling import is_resource
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.kinds import (
    JSON_LINES_SUFFIXES,
    PO_SUFFIXES,
    XLIFF_SUFFIXES,
    StrPath,
    format_suffix,
)
from hf_knn_diverse.files.limits import length_fault
from hf_knn_diverse.text import Pair
from hf_knn_diverse.text.languages import normalize
from hf_knn_diverse.text.occurrences import AnnotatedPair
from hf_knn_diverse.text.source_text import normalized

if TYPE_CHECKING:
    import datasets

logger = logging.getLogger(__name__)

# A path, prefix or Hub id; a list of those; a dataset; or pairs or dicts by language.
Corpora = StrPath | Iterable[Any]

# Named, not imported, so that only the format in use loads its library.
_READERS = {
    ".tmx": "tmx:read_tmx",
    ".tbx": "tbx:read_tbx",
    ".ts": "qt:read_ts",
    **dict.fromkeys(XLIFF_SUFFIXES, "xliff:read_xliff"),
    **dict.fromkeys(PO_SUFFIXES, "catalogs:read_po"),
    **dict.fromkeys([".mo", ".gmo"], "catalogs:read_mo"),
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], "delimited:read_delimited"),
    **dict.fromkeys([".xlsx", ".xlsm"], "xlsx:read_xlsx"),
    ".parquet": "arrow:read_parquet",
    **dict.fromkeys([*JSON_LINES_SUFFIXES, ".json"], "records:read_json_lines"),
}
_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def iter_pairs(
    corpora: Corpora, source_lang: str, target_lang: str, options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[Pair]:
    """Stream (source, target) pairs in NFC, without the space around them, and log what was skipped.

    A missing corpus, or aligned files of unequal length, is an error before any pair is read.
    """
    if normalize(source_lang) == normalize(target_lang):
        raise UserError(f"The source and the target are both {source_lang!r}. Give two different languages.")
    request = Request(source_lang, target_lang, options)
    if isinstance(corpora, str | PathLike):
        corpora = [corpora]
    if hasattr(corpora, "with_format"):  # any of the dataset classes, without importing them
        return _clean(_reader("arrow:read_dataset")(corpora, request, "The dataset"), "The dataset")
    items = iter(corpora)
    first = list(islice(items, 1))
    if first and isinstance(first[0], str | PathLike):
        return _read_named(chain(first, items), request)
    return _clean(_reader("records:read_records")(chain(first, items), request, "The pairs"), "The pairs")


def read_parallel(
    corpus: Corpora, source_lang: str, target_lang: str, options: ReadOptions = DEFAULT_OPTIONS
) -> datasets.Dataset:
    """`iter_pairs` as a dataset with a `translation` column. It lives in memory, and nothing is cached."""
    import datasets
    import pyarrow

    pairs = iter_pairs(corpus, source_lang, target_lang, options)
    schema = datasets.Features(translation=datasets.Translation([source_lang, target_lang])).arrow_schema
    rows = ({"translation": {source_lang: source, target_lang: target}} for source, target in pairs)
    batches = []
    while batch := list(islice(rows, 10_000)):
        batches.append(pyarrow.RecordBatch.from_pylist(batch, schema))
    return datasets.Dataset(pyarrow.Table.from_batches(batches, schema))


def _read_named(names: Iterable[StrPath], request: Request) -> Iterator[Pair]:
    # A shell turns `train.*` into both halves of one corpus, which is read once.
    paths = {Path(name).expanduser(): name for name in names}
    resources = [path for path in paths if path.is_file() and is_resource(path, request.languages)]
    corpora = {prefix_of(path, request): name for path, name in paths.items() if path not in resources}
    opened = [_clean(_open(path, name, request), path) for path, name in corpora.items()]
    for source, target in _reader("twins:paired_files")(resources, request) if resources else ():
        opened.append(_clean(_reader("twins:read_twins")(source, target, request), target))
    return _at_least_one(chain.from_iterable(opened), ", ".join(map(str, [*corpora, *resources])))


def _open(path: Path, name: StrPath, request: Request) -> Iterator[Entry]:
    suffix = format_suffix(path)
    if path.is_file() and suffix in _READERS:
        return _reader(_READERS[suffix])(path, request)
    files = files_by_language(path)
    if path.is_dir() and len(files) < 2:
        return _reader("arrow:read_saved_dataset")(path, request)
    if files:
        return read_aligned(path, request)
    if path.exists():
        raise UserError(
            f"{path} is in no known format. Its name must end in {', '.join(_READERS)}, or, "
            f"for aligned text, in .{request.source_lang} and .{request.target_lang}."
        )
    if (
        isinstance(name, str)
        and _HUB_ID.fullmatch(name)
        and suffix not in _READERS
        and not path.parent.exists()
    ):
        return _reader("arrow:read_hub_dataset")(name, request)
    raise UserError(
        f"Found neither {path} nor {path}.{request.source_lang} and {path}.{request.target_lang}. "
        "Give a file, the prefix of two aligned files, or a Hub dataset as user/name."
    )


def _reader(name: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{name}")


def _clean(entries: Iterable[Entry], where: object) -> Iterator[Pair]:
    skipped: Counter[Skipped] = Counter()
    number = 0
    for number, entry in enumerate(entries, 1):
        if isinstance(entry, Skipped):
            skipped[entry] += 1
            continue
        source, target = normalized(entry[0]).strip(), normalized(entry[1]).strip()
        if source and target:
            if fault := length_fault(max(source, target, key=len)):
                raise UserError(f"{where}: segment {number:,} {fault}")
            yield (
                AnnotatedPair((source, target), entry.occurrences)
                if isinstance(entry, AnnotatedPair)
                else (source, target)
            )
        else:
            skipped[Skipped.UNTRANSLATED if source else Skipped.EMPTY] += 1
    if skipped:
        reasons = ", ".join(f"{count:,} {reason.value}" for reason, count in skipped.most_common())
        logger.warning(
            "%s: skipped %s of %s entries (%s).", where, f"{skipped.total():,}", f"{number:,}", reasons
        )


def _at_least_one(pairs: Iterator[Pair], where: str) -> Iterator[Pair]:
    first = next(pairs, None)
    if first is None:
        raise UserError(
            f"Found no translated pairs in {where}. Give a corpus that has text in both languages."
        )
    yield first
    yield from pairs
