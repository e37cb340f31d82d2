"""Which of a model's outputs each class of a data set is."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from robustlab.runtime.errors import UserError, require
from robustlab.runtime.extras import import_extra
from robustlab.runtime.text import natural_order, plain_name
from robustlab.runtime.yaml_files import MAX_BYTES, read_yaml

Numbers = list[int | None]
"""For each class of the data, the model's output, or None if it has none."""


def _find(name: str, names: Sequence[str]) -> int | None:
    """The exact name; else the one that differs only in case and spacing; else one of a list such as `cab, taxi`."""
    if name in names:
        return names.index(name)
    for forms in (lambda known: [known]), (lambda known: known.split(",")):
        matches = [n for n, known in enumerate(names) if plain_name(name) in map(plain_name, forms(known))]
        require(
            len(matches) < 2, f"class {name!r} could be any of {[names[n] for n in matches]}; map it with --classes"
        )
        if matches:
            return matches[0]
    return None


def by_name(classes: Sequence[str], names: Sequence[str]) -> Numbers:
    """For a model whose outputs have `names`."""
    return [_find(name, names) for name in classes]


def for_outside_model(classes: Sequence[str], names: Sequence[str] | None, outputs: int) -> tuple[Numbers, str | None]:
    """By ImageNet synset, by name, or in order if the counts agree; and a note on how, unless that is obvious."""
    if outputs == 1000 > len(classes) and any(re.fullmatch(r"n\d{8}", name.lower()) for name in classes):
        return by_name(classes, import_extra("timm.data", "timm").ImageNetInfo().label_names()), None
    if any(number is not None for number in by_name(classes, names or [])):
        return by_name(classes, names or []), None
    advice = "name each class's output in a file, as --classes FILE"
    require(outputs == len(classes), f"the model has {outputs} outputs and the data {len(classes)} classes; {advice}")
    require(len(set(map(str.casefold, classes))) == outputs, f"some classes differ only in letter case; {advice}")
    from_folders = list(classes) == sorted(classes)  # a data set that lists them otherwise has an order of its own
    order = sorted(classes, key=natural_order) if from_folders else list(classes)
    return [
        order.index(name) for name in classes
    ], f"The model's outputs were taken to be {_some(order)}, in that order."


def from_file(path: Path, classes: Sequence[str], names: Sequence[str] | None, outputs: int) -> Numbers:
    """From `class: output` pairs in YAML or JSON, or two columns of text. An output is a number from 0, or a name."""
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        pairs = [(str(name), str(value)) for name, value in read_yaml(path, as_text=True).items()]
    else:
        require(path.is_file() and path.stat().st_size <= MAX_BYTES, f"{path}: no such file, or larger than 1 MiB")
        pairs = [pair for line in path.read_text("utf-8-sig", "replace").splitlines() if (pair := _pair(line, classes))]
    numbers: Numbers = [None] * len(classes)
    for name, value in pairs:
        if (place := _find(name.strip(), classes)) is not None:
            whole = re.fullmatch(r"([0-9]{1,9})([.,]0+)?", value.strip())
            number = int(whole[1]) if whole else _find(value.strip(), names or [])
            require(
                number is not None and number < outputs, f"{path}: {value!r} is none of the model's {outputs} outputs"
            )
            require(numbers[place] in (None, number), f"{path}: class {name!r} is given two different outputs")
            numbers[place] = number
    require(
        any(n is not None for n in numbers), f"{path} names none of the data's classes ({_some(classes)}) in column 1"
    )
    return numbers


def _pair(line: str, classes: Sequence[str]) -> tuple[str, str] | None:
    """A line's first two cells, under whichever separator makes the first a class. Titles and headers make none."""
    for separator in ",;\t|: ":
        try:
            cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator), []) if cell.strip()]
        except csv.Error as error:
            raise UserError(f"the file of classes cannot be read: {error}") from None
        if len(cells) > 1 and _find(cells[0], classes) is not None:
            return cells[0], cells[1]
    return None


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:12]) + ", ..." * (len(names) > 12)


class AmongOwn(nn.Module):
    """A model that may answer only with the classes at `outputs`."""

    outputs: Tensor

    def __init__(self, model: nn.Module, outputs: Sequence[int], class_names: Sequence[str]) -> None:
        super().__init__()
        self.model, self.class_names, self.training = model, list(class_names), False
        self.config = getattr(model, "config", {}) | {"outputs": list(outputs)}
        self.register_buffer("outputs", torch.tensor(outputs), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images).index_select(1, self.outputs)
