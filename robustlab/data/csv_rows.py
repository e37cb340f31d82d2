"""CSV files, as published or as a spreadsheet saved them again."""

import csv
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from robustlab.runtime.errors import UserError, require

MAX_BYTES = 64 << 20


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

    def get(self, column: str) -> str | None:
        """The cell, or None if the file or this line has no such column."""
        return self.cells.get(_key(column))

    def other_columns(self, *columns: str) -> list[str]:
        """The file's further columns that have a name."""
        return sorted(self.cells.keys() - {"", *map(_key, columns)})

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


def read_rows(path: Path, columns: Sequence[str], unique: bool = False) -> Iterator[Row]:
    """The rows below the first line that names all `columns`, under whichever separator makes it do so.

    Those names may not be repeated, and with `unique` nor may any other.
    """
    require(path.stat().st_size <= MAX_BYTES, f"{path}: an annotation file may be at most 64 MiB")
    lines = path.read_text("utf-8-sig", "replace").split("\n")
    wanted = set(map(_key, columns))
    try:
        for first, line in enumerate(lines[:50]):
            for separator in ";,\t|":
                header = [_key(cell) for cell in next(csv.reader([line], delimiter=separator), [])]
                if wanted <= set(header):
                    require(
                        all(header.count(name) == 1 for name in (header if unique else wanted) if name),
                        f"{path}: a column's name is repeated",
                    )
                    reader = csv.reader(lines[first + 1 :], delimiter=separator, skipinitialspace=True)
                    for cells in reader:
                        if "".join(cells).strip():
                            yield Row(path, first + 1 + reader.line_num, dict(zip(header, cells, strict=False)))
                    return
    except csv.Error as error:
        raise UserError(f"{path}: {error}") from None
    raise UserError(f"{path}: no line names the columns {', '.join(columns)}; is it a UTF-8 CSV of this data set?")
