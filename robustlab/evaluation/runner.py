"""Runs a battery. The callback, the command line and the Python API all come here."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import torch
from torch import nn

from robustlab.attacks.core.engine import PROBE
from robustlab.attacks.core.guard import device_of, isolated, reseed
from robustlab.data.split import Split
from robustlab.evaluation.battery import Entry
from robustlab.evaluation.outcome import Outcome
from robustlab.evaluation.results import Results, assemble
from robustlab.evaluation.scoring import Scorer
from robustlab.evaluation.settings import Settings
from robustlab.models.pipeline import is_composite
from robustlab.runtime.errors import require
from robustlab.runtime.progress import bar
from robustlab.runtime.ranks import broadcast, is_writer

VERSIONS = {name: version(name) for name in ("robustlab", "torch", "pytorch-lightning", "torchattacks")}


def run_battery(
    model: nn.Module,
    test: Split,
    entries: list[Entry],
    settings: Settings,
    *,
    subsets: Mapping[str, Split] | None = None,
    substitutes: Mapping[str, nn.Module] | None = None,
    folder: Path | None = None,
    on_row: Callable[[Results], None] | None = None,
) -> Results:
    """With a `folder`, each entry is saved there as it ends, and one that is there already is not run again."""
    images: dict[str | None, Split] = {None: test, **(subsets or {})}  # type: ignore[dict-item]
    skipped = [entry for entry in entries if entry.images not in images]
    entries = [entry for entry in entries if entry.images in images]
    notes = [f"Skipped {entry.id}: these data have no {entry.images}." for entry in skipped]
    require(entries, f"{' '.join(notes)} Name a folder of them with --images DIR --label CLASS.")
    for threat in {entry.threat for entry in entries if entry.transfers}:
        require(threat in (substitutes or {}), f"the {threat} threat needs a substitute: pass substitutes={{...}}")
    device, done = device_of(model, test.images.device), []
    with isolated(model, device, settings.seed):
        scorer = Scorer(model, test[test.sample(PROBE)], device, settings, substitutes or {})
        names = [str(name) for name in getattr(model, "class_names", range(scorer.target.classes))]
        about = {
            "settings": asdict(settings),
            "seed": settings.seed,
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "versions": dict(VERSIONS),
            "panels": model.panels() if is_composite(model) else {},
        }
        for number, entry in enumerate(bar("battery", len(entries), entries)):
            name = re.sub(r"[^\w.-]+", "_", f"{number:03}-{entry.id[:80]}-{entry.threat}")
            path = folder and folder / f"{name}.pt"
            if path and broadcast(path.exists()):
                outcome = Outcome.load(path)
            else:
                reseed(device, settings.seed)
                data = images[entry.images]
                outcome = scorer.score(entry, data, data.sample(settings.limit or entry.limit, settings.seed))
                if path and is_writer():
                    outcome.save(path)
            done.append((entry, outcome))
            if on_row or len(done) == len(entries):
                results = assemble(done, names, settings.pi)
                results.notes += notes
                results.about = about | {"complete": len(done) == len(entries)}
                if on_row:
                    on_row(results)
    return results
