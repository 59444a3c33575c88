"""Stores on the Hugging Face Hub."""

import logging
import re
from dataclasses import replace
from pathlib import Path

from hf_knn_diverse.datastore.files.folder import read_checked, verify
from hf_knn_diverse.datastore.files.manifest import DATA_FILE, MANIFEST, Manifest
from hf_knn_diverse.errors import UserError
from hf_knn_diverse.files.kinds import StrPath
from hf_knn_diverse.hub import Repository, hub_errors
from hf_knn_diverse.text.languages import primary_language

logger = logging.getLogger(__name__)

_HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
MOST_FILES_IN_A_FOLDER = 5_000  # the Hub allows 10,000, and a push adds files before it deletes any
_CARD = "README.md"
_CARD_MARK = "<!-- Each push rewrites this card. Delete this line to keep your own edits. -->"


def locate(name: StrPath, revision: str | None = None, manifest_only: bool = False) -> Path:
    """The folder of a store, which is downloaded first if `name` is a Hub id."""
    path = Path(name).expanduser()
    if path.exists():
        if revision:
            raise UserError(f"{path} is a local folder, which has no revisions. Leave the revision out.")
        return path.absolute()
    if not (isinstance(name, str) and "/" in name and _HUB_ID.fullmatch(name)):
        raise UserError(f"There is no store at {path}. Make one with knn-diverse build.")
    from huggingface_hub import hf_hub_download, snapshot_download

    with hub_errors(f"There is no store at {path}, and fetching it from the Hub failed"):
        folder = Path(hf_hub_download(name, MANIFEST, revision=revision)).parent
        if not manifest_only and not all(
            (folder / file.name).exists() for file in Manifest.read(folder).files
        ):
            commit = folder.name  # a branch could move between the two downloads
            snapshot_download(
                name, revision=commit, allow_patterns=["*shard-*", "*codes-*", "index-*", "adapter-*"]
            )
    return folder


def push(folder: Path, repo_id: str, private: bool = True, model_id: str | None = None) -> str:
    """Make the repository hold this store, and return its URL."""
    verify(folder)
    repository = Repository(repo_id, private)

    def upload(manifest: Manifest) -> None:
        manifest = replace(manifest, model_id=model_id or _public_name(manifest.model_id))
        paths = [folder / file.name for file in manifest.files]
        manifest = manifest.in_subfolders() if len(paths) > MOST_FILES_IN_A_FOLDER else manifest
        local, remote = (
            dict(zip((file.name for file in manifest.files), paths, strict=True)),
            repository.files,
        )
        files: dict[str, Path | bytes] = {name: path for name, path in local.items() if name not in remote}
        if _CARD not in remote or _CARD_MARK.encode() in repository.read(_CARD):
            files[_CARD] = _card(manifest, repository.id).encode()
        outdated = sorted(filter(DATA_FILE.fullmatch, remote - local.keys()))
        files[MANIFEST] = manifest.to_json()  # last, so that a reader never lacks a file that it names
        repository.commit(files, f"Upload a store of {manifest.pair_count:,} pairs", outdated)
        if outdated:
            logger.info(
                "Earlier versions, with any pairs removed since, remain in the history of %s.", repo_id
            )

    read_checked(folder, upload)
    return repository.url


def _public_name(model_id: str) -> str:
    if _HUB_ID.fullmatch(model_id):
        return model_id
    name = Path(model_id).name
    logger.warning(
        "The store's model is not on the Hub, so it is named just %r there. If others can download it, "
        "give its id with --model-id (model_id= in Python).",
        name,
    )
    return name


def _card(manifest: Manifest, repo_id: str) -> str:
    from huggingface_hub import ModelCardData

    task = manifest.task
    languages = [primary_language(lang) for lang in (task.source_lang, task.target_lang)]
    metadata = ModelCardData(
        language=languages, library_name="hf-knn-diverse", tags=["translation", "knn-mt"]
    )
    return f"""---
{metadata.to_yaml()}
---
{_CARD_MARK}

# {repo_id}

A datastore for kNN translation from `{task.source_lang}` to `{task.target_lang}` with `{manifest.model_id}`.
It holds {manifest.pair_count:,} sentence pairs in full, and their {manifest.key_count:,} keys.

```
knn-diverse translate --store {repo_id} -n 20 < sentences.txt
```

```python
from hf_knn_diverse import Datastore

store = Datastore.from_pretrained("{repo_id}")
```
"""
