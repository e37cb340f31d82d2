"""Finding a data set's folders, and the files that its annotations name."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from robustlab.data.csv_rows import Row
from robustlab.runtime.errors import UserError, require

_SEPARATORS = re.compile(r"[/\\]+")


class Finder:
    """Finds files below a folder whatever their letter case, and wherever the CSV's author kept that folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listings: dict[str, dict[str, str]] = {}

    def _find(self, parts: Sequence[str]) -> str | None:
        """As text, since making a Path for each of a data set's files takes longer than all the rest."""
        found = str(self.folder)
        for part in parts:
            if found not in self._listings:
                names = sorted(os.listdir(found)) if os.path.isdir(found) else []
                self._listings[found] = {name.lower(): name for name in names} | {name: name for name in names}
            if not (name := self._listings[found].get(part) or self._listings[found].get(part.lower())):
                return None
            found += os.sep + name
        return found

    def get(self, *parts: str) -> Path | None:
        """The path with those parts below the folder, if it exists."""
        return Path(found) if (found := self._find(parts)) else None

    def image(self, row: Row, column: str) -> str:
        """The file that a row names in `column`."""
        parts = _SEPARATORS.split(row.text(column))
        for start in range(len(parts)):
            if path := self._find(parts[start:]):
                return path
        raise UserError(f"{row.path}, line {row.line}: {row.text(column)} is not in {self.folder}")


def nearby(root: Path, what: str) -> Iterator[Finder]:
    """`root`, and then the folders up to two levels down, where archives tend to unpack."""
    require(root.is_dir(), f"{root}: no such folder for {what}")
    for pattern in (None, "*/", "*/*/"):
        for folder in sorted(root.glob(pattern)) if pattern else [root]:
            if not folder.name.startswith((".", "__MACOSX")) or folder == root:
                yield Finder(folder)
