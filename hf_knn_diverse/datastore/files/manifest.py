"""The one file of a store that changes. It names all the others."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.tokenization.task import Task

MANIFEST = "datastore.json"
FORMAT_VERSION = 2
DATA_FILE = re.compile(
    r"(?:[0-9a-f]{2}/)?(shard|codes|index|adapter|projection)(-[0-9a-f]{16})+\.(safetensors|faiss)"
)
EXACT = "Flat"


@dataclass(frozen=True)
class File:
    name: str
    size: int
    sha256: str

    def __post_init__(self) -> None:
        if not DATA_FILE.fullmatch(self.name):  # also keeps a stranger's manifest inside its folder
            raise ValueError(f"{self.name!r} is not the name of a store's file")


@dataclass(frozen=True)
class ShardEntry:
    pairs: int
    keys: int
    file: File
    codes: File | None = None  # the keys as the index compresses them


@dataclass(frozen=True)
class IndexEntry:
    factory: str = EXACT
    automatic: bool = True  # false if the user chose the factory string
    file: File | None = None  # trained and empty; None if exact, or written without FAISS


@dataclass(frozen=True)
class AdapterEntry:
    config: dict[str, Any]  # PEFT's
    file: File


@dataclass(frozen=True)
class Manifest:
    model_id: str
    fingerprint: str
    task: Task
    key_layer: str
    width: int
    shards: tuple[ShardEntry, ...]  # oldest first
    index: IndexEntry = IndexEntry()
    calibration: dict[str, Any] = field(default_factory=dict)
    vocabulary: dict[str, Any] = field(default_factory=dict)
    terms: dict[str, Any] = field(default_factory=dict)
    keys_until_refit: int = 0  # how many more may be added before the index and calibration are redone
    settings: dict[str, Any] = field(default_factory=dict)
    split_sentences: bool = True  # whether the sentences of a paragraph get keys of their own
    examples: int = 0  # stored pairs in the prompt of each key
    adapter: AdapterEntry | None = None  # with one, the fingerprint is of the model without it
    confidence: Sequence[float] = field(default_factory=list)  # the coefficients of `checks.confidence`
    precision: str | None = None  # in which the keys were made, if not the model's own
    projection: File | None = None  # from the model's states to keys of `width`
    needs_upgrade: bool = False  # its keys are of version 1, without the model's probabilities

    @property
    def pair_count(self) -> int:
        return sum(shard.pairs for shard in self.shards)

    @property
    def key_count(self) -> int:
        return sum(shard.keys for shard in self.shards)

    @property
    def key_bytes(self) -> int:
        return 2 * self.key_count * self.width

    @property
    def files(self) -> list[File]:
        files = [
            self.adapter and self.adapter.file,
            self.projection,
            self.index.file,
            *(file for shard in self.shards for file in (shard.file, shard.codes)),
        ]
        return [file for file in files if file]

    def summary(self) -> dict[str, Any]:
        return {
            "pairs": self.pair_count,
            "keys": self.key_count,
            "model_id": self.model_id,
            **asdict(self.task),
            "adapter": self.adapter and self.adapter.config["peft_type"],
            "examples": self.examples,
            "key_layer": self.key_layer,
            "width": self.width,
            "precision": self.precision,
            "index": self.index.factory,
            "shards": len(self.shards),
            "bytes": sum(file.size for file in self.files),
            "outdated": self.needs_upgrade,
            "calibration": self.calibration,
            "settings": self.settings,
        }

    def in_subfolders(self) -> Manifest:
        """With each shard's files in one of 256 folders, by their hashes."""

        def moved(file: File) -> File:
            return replace(file, name=f"{file.sha256[:2]}/{Path(file.name).name}")

        shards = (
            replace(each, file=moved(each.file), codes=each.codes and moved(each.codes))
            for each in self.shards
        )
        return replace(self, shards=tuple(shards))

    def to_json(self) -> bytes:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, indent=1).encode() + b"\n"

    @classmethod
    def read(cls, folder: Path) -> Manifest:
        path = folder / MANIFEST
        if not path.is_file():
            raise UserError(
                f"{folder} is not a store: it has no {MANIFEST}. Make one with knn-diverse build."
            )
        try:
            fields = json.loads(path.read_bytes())
            version = fields.pop("format_version")
            if version <= FORMAT_VERSION:
                return cls._from_fields(**{"needs_upgrade": version == 1} | fields)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise damaged(path, f"cannot be read ({error})") from error
        raise UserError(f"{folder} has format version {version}, which is too new. Upgrade hf-knn-diverse.")

    @classmethod
    def _from_fields(
        cls, task: Any, shards: Any, index: Any, adapter: Any = None, projection: Any = None, **plain: Any
    ) -> Manifest:
        return cls(
            task=Task(**task),
            shards=tuple(ShardEntry(**_with_files(shard)) for shard in shards),
            index=IndexEntry(**_with_files(index)),
            adapter=adapter and AdapterEntry(adapter["config"], File(**adapter["file"])),
            projection=projection and File(**projection),
            **plain,
        )


def damaged(path: Path, problem: str) -> UserError:
    return UserError(f"{path} {problem}. Restore the store from a copy, or build it again.")


def _with_files(entry: dict[str, Any]) -> dict[str, Any]:
    return {name: File(**value) if isinstance(value, dict) else value for name, value in entry.items()}
