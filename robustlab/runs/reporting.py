"""A battery on a checkpoint, into a folder: the end of a training run, and all the work of an evaluation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from robustlab.data.split import Data
from robustlab.evaluation.battery import Entry
from robustlab.evaluation.results import Results
from robustlab.evaluation.runner import run_battery
from robustlab.evaluation.settings import Settings
from robustlab.models.checkpoint import Checkpoint
from robustlab.report.console import print_results
from robustlab.report.page import save_page
from robustlab.report.saving import save_results
from robustlab.runs.devices import TrainerOptions
from robustlab.runs.run import Run
from robustlab.runs.substitutes import substitutes_key, train_substitutes
from robustlab.runs.tracking import Tracker
from robustlab.runtime.digests import all_code, digest
from robustlab.runtime.errors import require
from robustlab.runtime.progress import say
from robustlab.runtime.ranks import barrier, broadcast, is_writer


@dataclass
class Subject:
    """What an evaluation is about.

    Attributes:
        notes: What was done to fit the images to the model.
        surrogate: The user's differentiable imitation of the model.
        surrogate_id: Its name, or the digest of its file.
    """

    source: Checkpoint
    data: Data
    notes: list[str] = field(default_factory=list)
    surrogate: Callable[[Tensor], Tensor] | None = None
    surrogate_id: str | None = None

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Which weights, images and code a result comes from, as `results.json` records them."""
        data, model = self.data, self.source.model
        subsets = {name: split.digest() for name, split in data.subsets.items()}
        config = getattr(getattr(model, "main", getattr(model, "base", model)), "config", {})
        return {
            "data": data.describe() | {"sha256": data.test.digest(), "subsets": subsets},
            "classes": digest(data.class_names),
            "checkpoint": {"name": self.source.path.name, "sha256": self.source.digest()},
            "model": {key: value for key, value in config.items() if key != "class_names"}
            | {"size": data.test.images.shape[2], "surrogate": self.surrogate_id},
            "code": broadcast(all_code()),
        }


def score(
    subject: Subject,
    entries: list[Entry],
    settings: Settings,
    out: Path,
    options: TrainerOptions,
    device: torch.device,
    tracker: Tracker,
    prefix: str,
) -> Results:
    """Run the battery, write its files to `out`, log it under `prefix` and print it. Every rank gets the results."""
    source, data, about = subject.source, subject.data, subject.identity
    substitutes, key = {}, None
    if threats := [entry.threat for entry in entries if entry.transfers]:
        require("substitute" in source.record, "the transfer threats need a checkpoint that was trained here")
        require(len(data.train) and len(data.val), "the transfer threats need training images for their substitutes")
        run = Run(source.path.parent, source.record["seed"], options, device, source.record, tracker)
        key = broadcast(substitutes_key(run, about["checkpoint"]["sha256"], data))
        substitutes = train_substitutes(run, source.model, data, threats, key)

    def save(results: Results) -> None:
        results.about |= about | {"panels": results.about["panels"] | source.record.get("panels", {})}
        results.plots = sorted(source.path.parent.glob("plots/*.png")) if "panels" in source.record else []
        results.notes += filter(None, [source.record.get("finding"), about["data"].get("note"), *subject.notes])
        results.folder = out
        if is_writer():
            save_results(results, out)

    if isinstance(subject.surrogate, nn.Module):
        subject.surrogate.to(device)
    results = run_battery(
        source.model.to(device),
        data.test,
        entries,
        settings,
        subsets=data.subsets,
        substitutes=substitutes,
        surrogate=subject.surrogate,
        folder=out / "verdicts",
        origin=digest(about, key),
        on_row=save,
    )
    if is_writer():
        save_page(results, out, source.title)
        tracker.log_results(results, prefix)
        tracker.log_model(source.path)
        print_results(results)
        say(f"Results and report.html are in {out}")
    barrier()
    return results
