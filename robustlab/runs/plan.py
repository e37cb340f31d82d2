"""From a recipe, and any changes to it, to everything that a training run needs to know."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, is_dataclass
from pathlib import Path
from typing import Any, get_type_hints

from jsonargparse import Namespace

from robustlab.evaluation.battery import Entry, choose
from robustlab.evaluation.settings import Settings
from robustlab.runs.devices import TrainerOptions
from robustlab.runs.options import Parser, data_options, peek, require_values
from robustlab.runs.recipes import merged, read_recipe
from robustlab.runs.study import Study
from robustlab.runs.tracking import WandbOptions
from robustlab.runtime import registry
from robustlab.runtime.errors import require


@dataclass
class Evaluation(Settings):
    """The attacks to run.

    Args:
        battery: A battery's name, or your own YAML file.
        attacks: SPECs to run instead, or as well if a battery is named too. A bare `strong` has the norm and eps of
            the main model's adversary.
        threat: For those SPECs; adaptive by default.
    """

    battery: str | None = None
    attacks: list[str] = field(default_factory=list)
    threat: str | None = None

    def entries(self) -> list[Entry]:
        """The battery's entries and the single attacks."""
        return choose(self.battery, self.attacks, self.threat, default="standard")


SECTIONS = {"evaluation": Evaluation, "trainer": TrainerOptions, "wandb": WandbOptions}


@dataclass
class Plan:
    """A recipe that has been read and checked. `kind` is its study's registered name."""

    name: str
    kind: str
    seed: int
    data: dict[str, Any]
    study: Study
    evaluation: Evaluation
    trainer: TrainerOptions
    wandb: WandbOptions

    def config(self) -> dict[str, Any]:
        """The content of `config.yaml`: a recipe that repeats the run, beside its copies of the study's files."""
        config = {"study": self.kind, "seed": self.seed, "data": self.data, **asdict(self.study)}  # type: ignore[call-overload]
        for name, stage in vars(self.study).items():
            if hasattr(stage, "adversary"):
                config[name]["adversary"]["eps"] = stage.adversary.radius
        config |= {key: f"{key}.yaml" for key in self.study.files()}
        return config | {section: asdict(getattr(self, section)) for section in SECTIONS}


class PlanParser(Parser):
    """Has a flag for each field of a recipe. `flags` are looked at for `--data.name`, which decides some of them."""

    def __init__(self, recipe: str | Path, changes: Mapping[str, Any] | None = None, flags: Sequence[str] = ()) -> None:
        super().__init__("train RECIPE")
        other_data = {"data.name": names[-1]} if (names := peek(flags, "--data.name")) else {}
        self.name, self.fields = str(recipe), merged(merged(read_recipe(str(recipe)), other_data), changes or {})
        self.kind = self.fields.pop("study", None)
        require(isinstance(self.kind, str), "a recipe needs a 'study:' line, or 'extends:' and another recipe")
        data = self.fields.setdefault("data", {})
        require(isinstance(data, dict), "in a recipe, 'data:' holds 'name:' and that set's options")
        self.study = registry.resolve("studies", self.kind)
        for name, hint in get_type_hints(self.study).items():
            is_section = isinstance(self.fields.get(name), dict | None) or not is_dataclass(hint)
            require(is_section, f"in a recipe, '{name}:' holds 'key: value' lines")
        self.add_argument("--seed", type=int, default=0, help="For training.")
        self.add_data(data.get("name"))
        self.add_class_arguments(self.study, instantiate=False)
        for section, options in SECTIONS.items():
            self.add_argument(f"--{section}", type=options)

    def plan(self, flags: Sequence[str] = ()) -> tuple[Plan, Namespace]:
        """The recipe with `flags` laid over it, and the value of every flag."""
        values = self.parse_args(list(flags), self.parse_object(self.fields))
        require(values.seed is not None, "seed needs a value")
        require_values(self.study, values)
        for section, options in SECTIONS.items():
            require(values[section] is not None, f"{section} needs a value")
            require_values(options, values[section], f"{section}.")
        built = self.instantiate(values)
        study = self.study(**{key: built[key] for key in self.study.__dataclass_fields__})
        own = f"strong:{study.classifier().adversary.ball()}"
        built.evaluation.attacks = [own if spec == "strong" else spec for spec in built.evaluation.attacks]
        data = data_options(values.data.as_dict())
        return Plan(self.name, self.kind, values.seed, data, study, *(built[section] for section in SECTIONS)), values


def read_plan(recipe: str | Path, changes: Mapping[str, Any] | None = None, flags: Sequence[str] = ()) -> Plan:
    """A recipe by name or path, with `changes` and then the user's command-line `flags` laid over it."""
    return PlanParser(recipe, changes, flags).plan(flags)[0]
