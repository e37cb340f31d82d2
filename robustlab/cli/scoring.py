"""The closing evaluation of `train`, and all the work of `evaluate`: a battery on a checkpoint, into a folder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from robustlab.checkpoint import Checkpoint
from robustlab.classifier import ClassifierSettings
from robustlab.data import Data
from robustlab.errors import require
from robustlab.evaluation.battery import Entry, choose
from robustlab.evaluation.results import Results
from robustlab.evaluation.runner import run_battery
from robustlab.evaluation.scoring import Settings
from robustlab.files import file_hash
from robustlab.processes import is_writer
from robustlab.progress import say
from robustlab.report.console import print_results
from robustlab.report.page import save_page
from robustlab.report.saving import save_results
from robustlab.tracking import Tracker
from robustlab.training.devices import TrainerOptions
from robustlab.training.run import Run
from robustlab.training.substitutes import train_substitutes


@dataclass
class Evaluation(Settings):
    """The attacks to run.

    Args:
        battery: A battery's name, or your own YAML file.
        attacks: SPECs to run instead, or as well if a battery is named too.
        threat: For those SPECs; adaptive by default.
    """

    battery: str | None = None
    attacks: list[str] = field(default_factory=list)
    threat: str | None = None

    def entries(self) -> list[Entry]:
        return choose(self.battery, self.attacks, self.threat, default="standard")

    def settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in vars(Settings())})


def identity(source: Checkpoint, data: Data) -> dict[str, Any]:
    """Which weights and which images a result is about."""
    hashes = {"sha256": data.test.digest(), "subsets": {name: split.digest() for name, split in data.subsets.items()}}
    return {
        "data": data.describe() | hashes,
        "checkpoint": {"name": source.path.name, "sha256": file_hash(source.path)},
    }


def score(
    source: Checkpoint,
    data: Data,
    entries: list[Entry],
    settings: Settings,
    *,
    out: Path,
    options: TrainerOptions,
    device: torch.device,
    tracker: Tracker,
    prefix: str,
    about: dict[str, Any] | None = None,
) -> None:
    """`about` is the `identity`, if the caller has it already."""
    about, substitutes = about or identity(source, data), {}
    if threats := [entry.threat for entry in entries if entry.threat.startswith("transfer")]:
        require("substitute" in source.record, "the transfer threats need a checkpoint that was trained here")
        require(len(data.train) and len(data.val), "the transfer threats need training images for their substitutes")
        run = Run(source.path.parent, source.record["seed"], options, device, source.record, tracker)
        key = about["checkpoint"]["sha256"][:8] + data.train.digest()[:4]
        substitutes = train_substitutes(run, source.model, _main_settings(source), data, threats, key)

    def save(results: Results) -> None:
        results.about |= about | {"panels": results.about["panels"] | source.record.get("panels", {})}
        results.plots = sorted(source.path.parent.glob("plots/*.png")) if "panels" in source.record else []
        if note := about["data"].get("note"):
            results.notes.append(note)
        if is_writer():
            save_results(results, out)

    results = run_battery(
        source.model.to(device),
        data.test,
        entries,
        settings,
        subsets=data.subsets,
        substitutes=substitutes,
        folder=out / "verdicts",
        on_row=save,
    )
    if is_writer():
        save_page(results, out, source.path.resolve().parent.name if source.path.stem == "model" else source.path.name)
        tracker.log_results(results, prefix)
        print_results(results)
        say(f"Results and report.html are in {out}")


def _main_settings(source: Checkpoint) -> ClassifierSettings:
    """Built field by field from plain values, so that a checkpoint cannot name a class to instantiate."""
    fields, defaults = (
        source.record["substitute"] | {"start_from": None, "last_layer_only": False},
        ClassifierSettings(),
    )
    fields["epochs"] = fields["epochs"] or defaults.epochs
    parts = {name: type(getattr(defaults, name))(**value) for name, value in fields.items() if isinstance(value, dict)}
    return ClassifierSettings(**fields | parts)
