"""Pushing to the Hugging Face Hub, for stores and EDITOR's checkpoints alike."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from hf_knn_diverse.errors import UserError

MOST_FILES_IN_A_COMMIT = 100  # as the Hub advises


class Repository:
    """A model repository, created if need be. One that exists keeps its visibility."""

    def __init__(self, repo_id: str, private: bool) -> None:
        from huggingface_hub import HfApi

        self._api, self.id = HfApi(), repo_id
        with self._errors():
            url = self._api.create_repo(repo_id, private=private, exist_ok=True)
            self.id, self.url = url.repo_id, str(url)
            if private and not self._api.repo_info(self.id).private:
                raise UserError(
                    f"{self.id} is public, and this upload comes from your sentences. Choose another "
                    "repository, or pass --public (private=False in Python)."
                )
            self.files = set(self._api.list_repo_files(self.id))

    def read(self, name: str) -> bytes:
        with self._errors():
            return Path(self._api.hf_hub_download(self.id, name)).read_bytes()

    def commit(self, files: Mapping[str, Path | bytes], message: str, deleted: Iterable[str] = ()) -> None:
        """Add the files in their order and then delete, in as many commits as it takes."""
        from huggingface_hub import CommitOperationAdd, CommitOperationDelete

        with self._errors():
            additions = (CommitOperationAdd(*item) for item in files.items())
            operations: list = [*additions, *map(CommitOperationDelete, deleted)]
            for start in range(0, len(operations), MOST_FILES_IN_A_COMMIT):
                part = operations[start : start + MOST_FILES_IN_A_COMMIT]
                self._api.create_commit(self.id, part, commit_message=message)

    def _errors(self) -> AbstractContextManager[None]:
        return hub_errors(f"Pushing to {self.id} failed")


@contextmanager
def hub_errors(failure: str) -> Iterator[None]:
    """Turn an error of the Hub's client into one message that begins with `failure`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # the client's errors share no base class
        cause = re.sub(r"\s*\(Request ID.*?\)", "", " ".join(str(error).split("\n")[:3]))
        raise UserError(
            f"{failure}: {' '.join(cause.split()).rstrip('.')}. "
            "Check the name, the connection and `hf auth login`."
        ) from error
