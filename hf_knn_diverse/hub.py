"""Where a push may go. Stores and EDITOR's checkpoints share the rule."""

from typing import TYPE_CHECKING

from hf_knn_diverse.errors import UserError

if TYPE_CHECKING:
    from huggingface_hub import RepoUrl


def open_repository(repo_id: str, private: bool) -> "RepoUrl":
    """Create it if need be. One that exists keeps its visibility, so a public one must be asked for."""
    from huggingface_hub import HfApi

    api = HfApi()
    url = api.create_repo(repo_id, private=private, exist_ok=True)
    if private and not api.repo_info(url.repo_id).private:
        raise UserError(
            f"{url.repo_id} is public, and this upload comes from your sentences. Choose another repository, "
            "or pass --public (private=False in Python)."
        )
    return url
