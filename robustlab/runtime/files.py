"""Files that are either whole or absent, and the cache that is built from them."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import BaseFileLock, FileLock, Timeout
from platformdirs import user_cache_path

from robustlab.runtime.errors import UserError


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once all of it is on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with atomic(path) as file:
        file.write(text.encode())


def contents(folder: Path) -> set[str]:
    """The names in a folder, if it exists, without the hidden ones."""
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")} if folder.exists() else set()


def cache_folder() -> Path:
    """`$ROBUSTLAB_CACHE`, or robustlab's folder in the user's cache."""
    return Path(os.environ.get("ROBUSTLAB_CACHE") or user_cache_path("robustlab"))


def cached(name: str, write: Callable[[BinaryIO], object]) -> Path:
    """The cache's file `name`. If it is missing, one process writes it while the others wait."""
    path = cache_folder() / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{path}.lock"):
            if not path.exists():
                with atomic(path) as file:
                    write(file)
    return path


def claim(folder: Path) -> BaseFileLock:
    """Hold `folder` against other commands until the lock is released or the process ends, however it ends."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise UserError(f"another command is still writing to {folder}") from None
    return lock
