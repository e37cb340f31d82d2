"""Runs a battery. The callback, the command line and the Python API all come here."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import torch
from torch import Tensor, nn

from robustlab.attacks.core.guard import device_of, isolated, reseed
from robustlab.attacks.judge import PROBE
from robustlab.certificates.api import classifier_for
from robustlab.data.split import Split
from robustlab.evaluation.battery import Entry
from robustlab.evaluation.certifying import certify
from robustlab.evaluation.outcome import Outcome
from robustlab.evaluation.results import Results, assemble
from robustlab.evaluation.scoring import Scorer
from robustlab.evaluation.settings import Settings
from robustlab.models.pipeline import is_composite
from robustlab.runtime.digests import digest
from robustlab.runtime.errors import require
from robustlab.runtime.progress import bar
from robustlab.runtime.ranks import gather, is_writer


def _installed_versions() -> dict[str, str]:
    found = {}
    for name in "robustlab", "torch", "pytorch-lightning", "lightning", "torchattacks":
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


VERSIONS = _installed_versions()


def run_battery(
    model: nn.Module,
    test: Split,
    entries: list[Entry],
    settings: Settings,
    *,
    subsets: Mapping[str, Split] | None = None,
    substitutes: Mapping[str, nn.Module] | None = None,
    surrogate: Callable[[Tensor], Tensor] | None = None,
    folder: Path | None = None,
    origin: str = "",
    on_row: Callable[[Results], None] | None = None,
) -> Results:
    """Attack `model` with each entry, and call `on_row` with the results so far after each.

    With a `folder`, each entry is saved there as it ends. It is reused only for the same attack, settings and `origin`,
    which must be a digest of the weights, code, images and substitutes.
    """
    images: dict[str | None, Split] = {None: test, **(subsets or {})}  # type: ignore[dict-item]
    skipped = [entry for entry in entries if entry.images not in images]
    entries = [entry for entry in entries if entry.images in images]
    notes = [f"Skipped {entry.id}: these data have no {entry.images}." for entry in skipped]
    require(entries, f"{' '.join(notes)} Name a folder of them with --images DIR --label CLASS.")
    for threat in {entry.threat for entry in entries if entry.transfers}:
        require(threat in (substitutes or {}), f"the {threat} threat needs a substitute: pass substitutes={{...}}")
    device, done = device_of(model, test.images.device), list[tuple[Entry, Outcome]]()
    with isolated(model, device, settings.seed, surrogate):
        scorer = Scorer(model, test[test.sample(PROBE)], device, settings, substitutes or {}, surrogate)
        names = [str(name) for name in getattr(model, "class_names", range(scorer.whole.classes))]
        about = {
            "settings": asdict(settings),
            "seed": settings.seed,
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "versions": dict(VERSIONS),
            "panels": model.panels() if is_composite(model) else {},
        }
        for entry in (entry for entry in entries if entry.spec.kind.certifies):  # refuse before the first attack runs
            classifier_for(entry.spec, scorer.whole, test.images.shape[2:], settings.seed)
        for number, entry in enumerate(bar("battery", len(entries), entries)):
            name = re.sub(r"[^\w.-]+", "_", f"{number:03}-{entry.id[:80]}-{entry.threat}")
            earlier = next((outcome for other, outcome in done if entry.follows(other)), None)
            path = folder and folder / f"{name}.pt"
            key = (
                digest(
                    origin,
                    [e.digest() for e in entries[: number + 1] if e is entry or entry.after],
                    asdict(settings) | {"batch_size": None, "pi": None},
                )
                if path
                else ""
            )
            outcome = Outcome.load(path, key) if path else None
            if (path and not all(gather(bool(outcome)))) or not outcome:
                reseed(device, settings.seed)
                data = images[entry.images]
                index = data.sample(settings.limit or entry.limit, settings.seed)
                if entry.spec.kind.certifies:
                    outcome = certify(scorer, entry, data, index)
                else:
                    outcome = scorer.score(entry, data, index, earlier)
                if path and is_writer():
                    outcome.save(path, key)
            done.append((entry, outcome))
            if on_row or len(done) == len(entries):
                results = assemble(done, names, settings.pi, {name: split.tracks for name, split in images.items()})
                results.notes += notes
                if settings.save_images:
                    results.attacked = {(entry.id, entry.threat): outcome.attacked for entry, outcome in done}
                results.about = about | {"complete": len(done) == len(entries)}
                if on_row:
                    on_row(results)
    return results
