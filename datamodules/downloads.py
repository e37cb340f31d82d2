"""Fetching a data set into the cache, once."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from robustlab.runtime.errors import UserError
from robustlab.runtime.files import cache_folder, write_text


def downloaded(name: str, fetch: Callable[[Path], object]) -> Path:
    """The cache's folder `name`, which is trusted only after `fetch` has run to its end."""
    folder = cache_folder() / name
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / "complete").exists():
            try:
                fetch(folder)
            except (OSError, RuntimeError) as error:
                raise UserError(f"could not download {name} ({error}); name your copy with --data.root") from None
            write_text(folder / "complete", "")
    return folder
