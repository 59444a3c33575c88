"""Changing a store's folder so that a crash leaves the old store or the new one.

A writer takes the lock, adds files under new names, replaces the manifest, and then deletes the files
that the manifest no longer names. Readers take no lock.
"""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from hf_knn_diverse.datastore.files.manifest import DATA_FILE, MANIFEST, File, Manifest, damaged
from hf_knn_diverse.errors import UserError

logger = logging.getLogger(__name__)

LOCK = ".lock"
_UNFINISHED = ".unfinished"


def write_file(folder: Path, stem: str, suffix: str, content: bytes) -> File:
    """The name ends in a hash of the content, so a name never changes its meaning."""
    digest = hashlib.sha256(content).hexdigest()
    file = File(f"{stem}-{digest[:16]}{suffix}", len(content), digest)
    write_atomically(folder / file.name, content)
    return file


def find_file(folder: Path, stem: str) -> File | None:
    """An intact file that `write_file` wrote with this stem."""
    for path in folder.glob(f"{stem}-*"):
        digest = _sha256(path)
        if path.stem.endswith(digest[:16]):
            return File(path.name, path.stat().st_size, digest)
    return None


def write_atomically(path: Path, content: bytes) -> None:
    unfinished = path.with_name(_UNFINISHED)
    try:
        with unfinished.open("wb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    _sync(path.parent)


def commit(folder: Path, manifest: Manifest) -> None:
    write_atomically(folder / MANIFEST, manifest.to_json())
    _delete_unnamed(folder, manifest)


@contextmanager
def editing(folder: Path) -> Iterator[None]:
    """Lock a store. Files that are not committed by the end are deleted."""
    check_not_snapshot(folder)
    with locked(folder):
        try:
            yield
        finally:
            _delete_unnamed(folder, Manifest.read(folder))


@contextmanager
def creating(path: Path, overwrite: bool) -> Iterator[Path]:
    """A locked folder in which to commit the store for `path`. After a failure, its files await a retry."""
    check_free(path, overwrite)
    folder = path if path.exists() else path.with_name(f".{path.name}.partial")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder))
        except FileNotFoundError:  # another build has ended meanwhile, and taken its folder away
            raise UserError(
                f"Another process was building {path}. Check what it left, and run this again."
            ) from None
        try:
            check_free(path, overwrite and folder == path)  # another build may have finished meanwhile
            yield folder
        except BaseException:
            if any(folder.glob("shard-*")):
                logger.info("The finished part is kept in %s. Run the same command to resume.", folder)
            elif folder != path:
                shutil.rmtree(folder, ignore_errors=True)
            raise
        if folder != path:
            folder.rename(path)
            _sync(path.parent)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        logger.info("Waiting for another process that is writing to %s.", folder)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def read_checked[T](folder: Path, read: Callable[[Manifest], T]) -> T:
    """Call `read` once every file is found whole. Start again if a writer replaces files meanwhile."""
    while True:
        _check_inside(folder, MANIFEST)
        manifest = Manifest.read(folder)
        try:
            for file in manifest.files:
                _check_size(folder, file)
            return read(manifest)
        except UserError, OSError:
            if Manifest.read(folder).files == manifest.files:
                raise


def verify(folder: Path) -> Manifest:
    def check_hashes(manifest: Manifest) -> Manifest:
        changed = [file.name for file in manifest.files if _sha256(folder / file.name) != file.sha256]
        if changed:
            raise damaged(folder, f"has files that do not match their hash: {', '.join(changed)}")
        return manifest

    return read_checked(folder, check_hashes)


def copy(source: Path, path: Path, overwrite: bool) -> None:
    def write_copy(manifest: Manifest) -> None:
        for file in manifest.files:
            (folder / file.name).parent.mkdir(exist_ok=True)
            write_atomically(folder / file.name, (source / file.name).read_bytes())
        commit(folder, manifest)

    with creating(path, overwrite) as folder:
        read_checked(source, write_copy)


def check_free(path: Path, overwrite: bool) -> None:
    if (path / MANIFEST).exists():
        if not overwrite:
            raise UserError(
                f"{path} already holds a store. Choose another folder, add to it, or pass --overwrite "
                "(overwrite=True in Python)."
            )
    elif path.is_file() or not all(_is_ours(child.name) for child in path.glob("*")):
        raise UserError(f"{path} exists and is not a store. Choose a new or empty folder.")


def check_not_snapshot(folder: Path) -> None:
    if is_snapshot(folder):
        raise UserError(
            "A store from the Hub is read-only. Copy it with save_pretrained or `hf download --local-dir`, "
            "and change the copy."
        )


def _check_size(folder: Path, file: File) -> None:
    path = folder / file.name
    _check_inside(folder, file.name)
    if not path.is_file():
        raise damaged(path, "is missing")
    if (size := path.stat().st_size) != file.size:
        raise damaged(path, f"has {size:,} bytes instead of {file.size:,}")


def _check_inside(folder: Path, name: str) -> None:
    """Only the Hub's cache may link out of the folder, to its own blobs."""
    target = (folder / name).resolve()
    if target != folder.resolve() / name and not (is_snapshot(folder) and "blobs" in target.parts):
        raise UserError(f"{folder / name} links to a file outside the store. Replace the link by a copy.")


def is_snapshot(folder: Path) -> bool:
    """Whether this is a download in the Hub's cache."""
    return folder.resolve().match("models--*/snapshots/*")


def _is_ours(name: str) -> bool:
    return name in (LOCK, _UNFINISHED) or bool(DATA_FILE.fullmatch(name))


def _delete_unnamed(folder: Path, manifest: Manifest) -> None:
    kept = {LOCK, *(file.name for file in manifest.files)}
    for path in [*folder.iterdir(), *folder.glob("[0-9a-f][0-9a-f]/*")]:
        if path.relative_to(folder).as_posix() not in kept and _is_ours(path.name):
            path.unlink()


def _sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
