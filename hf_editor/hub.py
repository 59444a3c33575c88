"""Uploading a trained folder."""

from pathlib import Path

from huggingface_hub import HfApi

from hf_knn_diverse.errors import UserError
from hf_knn_diverse.hub import open_repository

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
    try:
        url = open_repository(repo_id, private)
        HfApi().upload_folder(repo_id=url.repo_id, folder_path=folder, allow_patterns=UPLOADED)
    except UserError:
        raise
    except Exception as error:  # the client's name, network and HTTP errors share no other base class
        raise UserError(
            f"Cannot push to {repo_id!r}: {error}\nCheck the name and the connection, and run: hf auth login"
        ) from error
    return str(url)
