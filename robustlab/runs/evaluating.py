"""`robustlab.evaluate_run`: attack a run, a checkpoint or a hub's model, and write the results to a folder."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import Any, Literal

from robustlab.evaluation.battery import Item, choose, entries_of
from robustlab.evaluation.results import Results
from robustlab.evaluation.settings import Settings
from robustlab.models.outside import Architecture
from robustlab.runs.devices import TrainerOptions
from robustlab.runs.opening import Images, open_subject
from robustlab.runs.reporting import score
from robustlab.runs.session import holding, quiet_lightning, stopping_on_sigterm
from robustlab.runs.tracking import Tracker, WandbOptions, tracked_here
from robustlab.runtime.errors import require, unknown
from robustlab.runtime.files import contents, write_text

Recorded = Literal["recorded"]


def evaluate_run(
    source: str | Path,
    attacks: Iterable[Item] | None = None,
    *,
    battery: str | Path | None = None,
    threat: str | None = None,
    out: str | Path | None = None,
    data: Mapping[str, Any] | None = None,
    images: str | Path | None = None,
    label: str | None = None,
    classes: str | Path | None = None,
    among: Literal["model", "data"] = "model",
    network: str | None = None,
    width: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    weights: str | None = None,
    trust: bool = False,
    surrogate: str | Path | None = None,
    limit: int | Recorded | None = "recorded",
    seed: int | Recorded = "recorded",
    batch_size: int | None = None,
    pi: float | Recorded = "recorded",
    calls: int | Recorded = "recorded",
    save_images: bool = False,
    trainer: TrainerOptions | None = None,
    wandb: WandbOptions | None = None,
) -> Results:
    """Attack a saved model and write `results.json`, `results.csv` and `report.html`, as `python evaluate.py` does.

    Earlier results are never replaced, and the same call continues an evaluation that was interrupted. For a model and
    images that are in memory, use `robustlab.evaluate`.

    Args:
        source: Anything that `robustlab.load` opens.
        attacks: SPECs such as `strong:eps=8/255`, or battery entries as dicts.
        battery: A battery's name or file. With neither, the attacks that the run closed with, or else `standard`.
        threat: For `attacks`; `adaptive` by default.
        out: By default a new folder under the run's `evaluations/`.
        data: A data set's `name` and options, such as `{"name": "cifar10", "root": DIR}`, over the run's own.
        images: Score this folder of images in place of the data set's test images.
        label: The class of every image in that folder, if it has no class folders.
        classes: A file that gives each class's output, where neither names nor order do.
        among: With fewer classes than outputs, `data` lets the model choose only among the data's classes.
        network: As in `robustlab.load`, and so are `width`, `mean`, `std`, `weights` and `trust`.
        surrogate: A differentiable imitation of the model to search through: another saved model, or a registered name.
        limit: As in `robustlab.evaluate`, and so are `seed`, `batch_size`, `pi`, `calls` and `save_images`.
            `recorded` takes the value that the run closed with, or else the usual one.
        trainer: The devices to use.
        wandb: Where to log.

    Returns:
        The results, on every rank. Their `folder` is where they were written.

    Example:
        >>> data = {"name": "imagenette", "root": "imagenette2-160"}
        >>> robustlab.evaluate_run("timm:resnet18.a1_in1k", ["strong:eps=1/255"], data=data, limit=100)
    """
    if among not in ("model", "data"):
        raise unknown("value of among", among, ["model", "data"])
    trainer, wandb = trainer or TrainerOptions(), wandb or WandbOptions()
    chosen = choose(battery, attacks, threat, default="standard") if battery or attacks or threat else None
    architecture = Architecture(network, width, mean, std, weights, trust)
    which = Images(Path(images) if images else None, label, Path(classes) if classes else None, among)
    with quiet_lightning():
        device, transfers = trainer.launch(), chosen is None or any(entry.transfers for entry in chosen)
        subject = open_subject(source, architecture, data or {}, which, surrogate, with_training_images=transfers)
        recorded = subject.source.record.get("evaluation", {})
        entries = chosen or (entries_of(recorded["entries"]) if recorded else choose(None, None, None, "standard"))
        if images:
            subject.data.subsets = {entry.images: subject.data.test for entry in entries if entry.images}
        # Only these four: a downloaded checkpoint must not choose where results are written or sent.
        given, usual = (
            {"limit": limit, "seed": seed, "pi": pi, "calls": calls},
            asdict(Settings()) | recorded.get("settings", {}),
        )
        values: dict[str, Any] = {name: usual[name] if value == "recorded" else value for name, value in given.items()}
        settings = Settings(**values, batch_size=batch_size, save_images=save_images)
        request = subject.identity | {"entries": [entry.digest() for entry in entries]}
        text = json.dumps(request | {"settings": asdict(settings) | {"batch_size": None}}, indent=1)
        home, name = subject.source.path.parent, Path(battery).stem if battery else "attacks" if attacks else "again"
        with (
            holding(
                lambda: _folder(out, home, name, text), lambda new: write_text(new / "request.json", text)
            ) as folder,
            stopping_on_sigterm("To continue, run the same command again"),
            Tracker(home if tracked_here(home) else folder, wandb) as tracker,
        ):
            return score(
                subject, entries, settings, folder, trainer, device, tracker, f"evaluation-{folder.resolve().name}"
            )


def _folder(given: str | Path | None, home: Path, name: str, request: str) -> Path:
    def same(folder: Path) -> bool:
        return (folder / "request.json").exists() and (folder / "request.json").read_text() == request

    if given:
        advice = "they are of other weights, code, images, attacks or settings, so choose another --out"
        require(not contents(Path(given)) or same(Path(given)), f"{given} already holds other results: {advice}")
        return Path(given)
    folders = (home / "evaluations" / f"{name}-{number}" for number in count(1))
    return next(f for f in folders if not f.exists() or (same(f) and not (f / "report.html").exists()))
