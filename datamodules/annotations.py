"""Annotation CSVs, as published or as a spreadsheet saved them again, and the files that they name."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from robustlab.runtime.errors import UserError, require

MAX_BYTES = 64 << 20
_SEPARATORS = re.compile(r"[/\\]+")


@cache
def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name)).lower()


@lru_cache(maxsize=4096)
def _whole(text: str) -> int | None:
    numeric = re.fullmatch(r"-?[0-9]+([.,][0-9]{1,2}|([.,][0-9]+)?[eE][+-]?[0-9]{1,2})?", text)
    return int(amount) if numeric and (amount := float(text.replace(",", "."))).is_integer() else None


@dataclass(frozen=True)
class Row:
    """One line of an annotation file. Columns are found whatever their letter case and punctuation."""

    path: Path
    line: int
    cells: dict[str, str]

    def text(self, column: str) -> str:
        """The cell, which must not be empty."""
        if not (value := self.cells.get(_key(column), "").strip()):
            raise UserError(f"{self.path}, line {self.line}: no value for {column}")
        return value

    def says(self, column: str, word: str) -> bool:
        """Whether the cell is `word`, apart from case and punctuation."""
        return _key(self.text(column)) == _key(word)

    def integers(self, *columns: str) -> tuple[int, ...]:
        """Those cells as whole numbers."""
        numbers = []
        for column in columns:
            if (number := _whole(value := self.text(column))) is None:
                raise UserError(f"{self.path}, line {self.line}: {column} is {value!r}, not a whole number")
            numbers.append(number)
        return tuple(numbers)


def read_rows(path: Path, columns: Sequence[str]) -> Iterator[Row]:
    """The rows below the first line that names all `columns`, under whichever separator makes it do so."""
    require(path.stat().st_size <= MAX_BYTES, f"{path}: an annotation file may be at most 64 MiB")
    lines = path.read_text("utf-8-sig", "replace").split("\n")
    wanted = set(map(_key, columns))
    try:
        for first, line in enumerate(lines[:50]):
            for separator in ";,\t|":
                header = [_key(cell) for cell in next(csv.reader([line], delimiter=separator), [])]
                if wanted <= set(header):
                    require(all(header.count(name) == 1 for name in wanted), f"{path}: a column's name is repeated")
                    reader = csv.reader(lines[first + 1 :], delimiter=separator, skipinitialspace=True)
                    for cells in reader:
                        if "".join(cells).strip():
                            yield Row(path, first + 1 + reader.line_num, dict(zip(header, cells, strict=False)))
                    return
    except csv.Error as error:
        raise UserError(f"{path}: {error}") from None
    raise UserError(f"{path}: no line names the columns {', '.join(columns)}; is it a UTF-8 CSV of this data set?")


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
