"""Digests of what a result was made from. Anything kept for reuse is reused only under the same digest."""

import hashlib
import inspect
import json
import sys
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from robustlab.runtime import registry


def digest(*values: object) -> str:
    """Of plain values. Paths and other objects count by their text."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()


def file_digest(path: Path) -> str:
    """Of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _source_of(packages: Iterable[str]) -> list[str]:
    files: list[Path] = []
    for spec in filter(None, map(find_spec, sorted(packages))):
        folders = spec.submodule_search_locations
        files += (
            [path for folder in folders for path in Path(folder).rglob("*.py")]
            if folders
            else [Path(spec.origin or "")]
        )
    return sorted(file_digest(path) for path in files if path.is_file())


def _source_text(part: Any) -> str:
    try:
        return inspect.getsource(part)
    except (OSError, TypeError):  # typed at a prompt, or not a class or function
        return ""


def users_code() -> str:
    """Of the modules named by `--import`, the user's other modules that those loaded, the source of each part that the
    user has registered, and installed plug-ins."""
    libraries = [Path(prefix).resolve() for prefix in {sys.prefix, sys.base_prefix}]
    ours, files = {"__main__", "__mp_main__", *registry.packages()}, set(registry.imported_files())
    for name, module in list(sys.modules.items()) if files else []:
        if name.partition(".")[0] not in ours and isinstance(
            file := getattr(module, "__dict__", {}).get("__file__"), str
        ):
            path = Path(file)
            if (
                path.is_absolute()
                and "site-packages" not in path.parts
                and not any(map(path.is_relative_to, libraries))
            ):
                files.add(path.resolve())
    sources = sorted(file_digest(path) for path in files if path.is_file())
    return digest(sources, sorted(map(_source_text, registry.registered())), _source_of(registry.packages(ours=False)))


def all_code() -> str:
    """Of `users_code` and of robustlab's own source, since a change to an attack changes its verdicts."""
    return digest(users_code(), _source_of(registry.packages()))
