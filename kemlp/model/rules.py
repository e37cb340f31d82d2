"""A rules file, from which the sensors, their labels and the factor graph all follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from robustlab.runtime import registry
from robustlab.runtime.errors import UserError, require, unknown
from robustlab.runtime.text import class_index, fields_of, number, plain_name
from robustlab.runtime.yaml_files import read_yaml

KINDS = ("permissive", "preventative")
SHIPPED = {path.stem: path for path in sorted((Path(__file__).parents[1] / "knowledge").glob("*.yaml"))}


@dataclass(frozen=True)
class Sensor:
    """A yes-or-no question about one view. It makes one rule for each of its classes.

    Attributes:
        permissive: Whether a yes implies the class. Otherwise the sensor is preventative: the class implies a yes.
        bias: How many times more its costly error weighs in the loss, if not the recipe's usual figure.
        number: The digits that it looks for, if a digit reader may answer it.
        model: The registered name of a ready-made module that answers it.
    """

    permissive: bool
    view: str
    sees: str
    classes: tuple[int, ...]
    bias: float | None = None
    number: str | None = None
    model: str | None = None

    @property
    def kind(self) -> str:
        """`permissive` or `preventative`."""
        return KINDS[not self.permissive]


def _registered(kind: registry.Kind, typed: object) -> str:
    name = next((name for name in registry.names(kind) if plain_name(name) == plain_name(typed)), str(typed))
    registry.resolve(kind, name)
    return name


class Rules:
    """The knowledge of a KEMLP pipeline: its sensors, and the classes that each one implies or is implied by.

    Args:
        content: A rules file's content: lists of sensors under `permissive` and `preventative`.
        class_names: The classes, in the order of the model's outputs.

    Example:
        >>> rules = kemlp.Rules({"permissive": [{"view": "border", "sees": "fur", "class": "cat"}]}, ["cat", "fish"])
    """

    def __init__(self, content: dict[str, Any], class_names: Sequence[str]) -> None:
        self.class_names, self.sensors = list(class_names), []
        sections = fields_of(content, "rules file", KINDS)
        for kind in KINDS:
            items = sections.get(kind) or []
            require(isinstance(items, list), f"expected a list of sensors under '{kind}:'")
            self.sensors += [self._sensor(item, kind) for item in items]
        require(self.sensors, "there are no rules")
        questions = [(sensor.kind, sensor.view, plain_name(sensor.sees)) for sensor in self.sensors]
        for kind, view, sees in questions:
            require(questions.count((kind, view, sees)) == 1, f"the {kind} {view} sensor {sees!r} is listed twice")
        self.pairs = [(index, label) for index, sensor in enumerate(self.sensors) for label in sensor.classes]
        """Each rule, as (sensor, class)."""

    def _sensor(self, item: object, kind: str) -> Sensor:
        fields = fields_of(item, f"{kind} sensor", ("view", "sees", "class", "classes", "bias", "number", "model"))
        names = fields.get("classes", fields.get("class"))
        whole = fields.get("view") and fields.get("sees") and names not in (None, [])
        require(whole and not {"class", "classes"} <= fields.keys(), f"a sensor needs view, sees and class(es): {item}")
        classes = {class_index(name, self.class_names) for name in (names if isinstance(names, list) else [names])}
        require(len(classes) < len(self.class_names), f"sensor {fields['sees']!r} names every class, so says nothing")
        bias, digits = fields.get("bias"), fields.get("number")
        require(bias is None or number(bias) > 0, f"sensor {fields['sees']!r}: bias must be positive")
        require(
            digits is None or (str(digits).isdecimal() and len(str(digits)) <= 5),
            f"number {digits!r} is not 1-5 digits",
        )
        return Sensor(
            kind == "permissive",
            _registered("views", fields["view"]),
            str(fields["sees"]).strip(),
            tuple(sorted(classes)),
            None if bias is None else number(bias),
            None if digits is None else str(digits),
            _registered("sensors", fields["model"]) if fields.get("model") else None,
        )

    def plain(self) -> dict[str, Any]:
        """What a checkpoint stores, in the file's own form."""
        content: dict[str, Any] = {kind: [] for kind in KINDS}
        for sensor in self.sensors:
            item = {"view": sensor.view, "sees": sensor.sees, "classes": [self.class_names[c] for c in sensor.classes]}
            content[sensor.kind].append(item | {"bias": sensor.bias, "number": sensor.number, "model": sensor.model})
        return content

    def answers(self) -> Tensor:
        """Classes x sensors: what each sensor should say about each class. These are the sensors' labels."""
        table = torch.zeros(len(self.class_names), len(self.sensors))
        for index, label in self.pairs:
            table[label, index] = 1
        return table

    def permissive(self) -> Tensor:
        """For each sensor, whether it is permissive."""
        return torch.tensor([sensor.permissive for sensor in self.sensors])

    def doubts(self) -> list[str]:
        """Where even perfect sensors leave a tie, which only the main model can break."""
        answers, names = self.answers(), self.class_names
        scores = (answers - (~self.permissive()).float()) @ answers.T
        tied = (scores >= scores.diag()[:, None]).fill_diagonal_(False)
        return [
            f"the rules cannot tell {names[label]} from {', '.join(names[c] for c in rivals.nonzero()[:, 0])}; "
            "that is left to the main model"
            for label, rivals in enumerate(tied)
            if rivals.any()
        ]

    def sentence(self, index: int, label: int, seen: bool = True) -> str:
        """A rule in words; for a sensor that said no, its contrapositive."""
        sensor, name = self.sensors[index], self.class_names[label]
        feature = f"{sensor.view} {sensor.sees}"
        if not seen:
            return f"no {feature} => not {name}"
        return f"{feature} => {name}" if sensor.permissive else f"{name} => {feature}"


def rules_path(name: str) -> Path:
    """The file of a set of our rules, or else the user's path."""
    path = SHIPPED.get(name.lower(), Path(name))
    if not path.suffix and not path.exists():
        raise unknown("rules file", name, SHIPPED)
    return path


def load_rules(name: str, class_names: Sequence[str]) -> Rules:
    """A rules file of ours by name, or the user's by path."""
    content = read_yaml(path := rules_path(name), as_text=True)
    try:
        return Rules(content, class_names)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
