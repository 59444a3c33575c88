"""Parquet files, and datasets in memory, on disk or on the Hub."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from hf_knn_diverse.corpus.entries import Entry, Request
from hf_knn_diverse.corpus.records import read_records
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.limits import check_expansion

_BATCH_ROWS = 256


def read_parquet(path: Path, request: Request) -> Iterator[Entry]:
    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            check_expansion(path.stat().st_size, sum(group.total_byte_size for group in groups), path)
            rows = (row for batch in file.iter_batches(_BATCH_ROWS) for row in batch.to_pylist())
            yield from read_records(rows, request, path)
    except pyarrow.ArrowException as error:
        raise UserError(f"{path} is not a complete Parquet file ({error}). Export it again.") from error


def read_saved_dataset(path: Path, request: Request) -> Iterator[Entry]:
    import datasets

    if not any((path / name).is_file() for name in ("state.json", "dataset_dict.json")):
        raise UserError(f"{path} is a folder, but not one from save_to_disk. Name the files in it instead.")
    return read_dataset(datasets.load_from_disk(str(path)), request, path)


def read_hub_dataset(repo_id: str, request: Request) -> Iterator[Entry]:
    import datasets

    try:
        splits = datasets.load_dataset(repo_id, request.options.subset, streaming=True)
    except OSError as error:
        raise UserError(
            f"{repo_id} is not a file, a prefix of aligned files, or a Hub dataset within reach. "
            f"Check the spelling, or run `hf auth login` for a private dataset. ({error})"
        ) from error
    except ValueError as error:
        raise UserError(f"{repo_id}: {error}\nChoose a configuration with --subset.") from error
    return read_dataset(splits, request, repo_id)


def read_dataset(dataset: Any, request: Request, where: object) -> Iterator[Entry]:
    """Read a dataset, or one split of a dict of datasets."""
    if isinstance(dataset, Mapping):
        split = request.options.split or (next(iter(dataset)) if len(dataset) == 1 else "train")
        if split not in dataset:
            raise UserError(f"{where} has no split {split!r}. Choose with --split: {', '.join(dataset)}.")
        dataset = dataset[split]
    batches = dataset.with_format("arrow").iter(_BATCH_ROWS)
    return read_records((row for batch in batches for row in batch.to_pylist()), request, where)
