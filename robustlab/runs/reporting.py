"""The closing evaluation of `train`, and all the work of `evaluate`: a battery on a checkpoint, into a folder."""

from pathlib import Path
from typing import Any

import torch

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
from robustlab.runs.substitutes import train_substitutes
from robustlab.runs.tracking import Tracker
from robustlab.runtime.errors import require
from robustlab.runtime.files import file_hash
from robustlab.runtime.progress import say
from robustlab.runtime.ranks import is_writer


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
    if threats := [entry.threat for entry in entries if entry.transfers]:
        require("substitute" in source.record, "the transfer threats need a checkpoint that was trained here")
        require(len(data.train) and len(data.val), "the transfer threats need training images for their substitutes")
        run = Run(source.path.parent, source.record["seed"], options, device, source.record, tracker)
        key = about["checkpoint"]["sha256"][:8] + data.train.digest()[:4]
        substitutes = train_substitutes(run, source.model, source.record["substitute"], data, threats, key)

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
