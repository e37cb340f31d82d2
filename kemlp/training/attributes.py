"""Sensors' labels for single images, where the class does not settle them."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import torch

from kemlp.model.rules import Rules
from robustlab.data.csv_rows import Row, read_rows
from robustlab.data.split import Split
from robustlab.runtime.errors import UserError, require

WORDS = dict.fromkeys(["1", "1.0", "1,0", "yes", "y", "true"], 1.0)
WORDS |= dict.fromkeys(["0", "0.0", "0,0", "no", "n", "false"], 0.0) | {"": torch.nan}


def _parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in re.split(r"[/\\]+", path.casefold()) if part not in ("", "."))


def _answer(row: Row, feature: str) -> float:
    if (word := (row.get(feature) or "").strip().lower()) not in WORDS:
        raise UserError(f"{row.path}, line {row.line}: {feature} is {word!r}; write 1, 0 or nothing")
    return WORDS[word]


def with_attributes(split: Split, rules: Rules, path: Path) -> Split:
    """`split` with `attributes`: for each image and sensor, 1, 0, or NaN where the answer follows from the class.

    The file has a column `image`, with the end of each image's path, and a column for any feature that a sensor `sees`.
    """
    require(path.is_file(), f"{path}: no such file of attributes")
    if split.files is None:
        raise UserError("sensors.attributes needs a data set that is read from image files")
    endings = defaultdict(list)
    for number, parts in enumerate(map(_parts, split.files)):
        for start in range(len(parts)):
            endings[parts[start:]].append(number)
    features = [sensor.sees for sensor in rules.sensors]
    table, given = torch.full((len(split), len(features)), torch.nan), dict[int, Row]()
    for row in read_rows(path, ["image"], unique=True):
        strange = row.other_columns("image", *features)
        require(
            not strange, f"{path}: no sensor sees {', '.join(strange)}; they see {', '.join(dict.fromkeys(features))}"
        )
        answers, found = [_answer(row, feature) for feature in features], endings.get(_parts(row.text("image")), [])
        require(len(found) < 2, f"{path}, line {row.line}: several images end in {row.text('image')}; add its folder")
        for number in found:
            require(given.setdefault(number, row) is row, f"{path}, line {row.line}: that image is listed twice")
            table[number] = torch.tensor(answers)
    require(not table.isnan().all(), f"{path} has no answer for any training image; are its names ends of their paths?")
    return replace(split, attributes=table)
