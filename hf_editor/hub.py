"""Uploading a trained folder."""

from pathlib import Path

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.hub import Repository

# What a checkpoint consists of. The state of an unfinished run, and anything else in the folder, stays here.
UPLOADED = [
    "*config.json",
    "tokenizer.json",
    "lexicon.json",
    "model*.safetensors*",
    "*_editor.py",
    "README.md",
]


def push_folder(folder: Path, repo_id: str, private: bool = True) -> str:
    """Upload a trained model with its tokenizer, code and card. Returns the repository's URL."""
    if not all((folder / name).is_file() for name in ("config.json", "tokenizer.json")):
        raise UserError(f"{folder} holds no model. Give the --output folder of hf-editor train.")
    repository = Repository(repo_id, private)
    files = {path.name: path for pattern in UPLOADED for path in sorted(folder.glob(pattern))}
    repository.commit(files, "Upload an EDITOR")
    return repository.url
