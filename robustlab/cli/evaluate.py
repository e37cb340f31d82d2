"""`robustlab evaluate`."""

import json
from dataclasses import asdict
from importlib.metadata import version
from itertools import count
from pathlib import Path
from typing import Any

from robustlab.cli.flags import start
from robustlab.cli.opening import open_checkpoint
from robustlab.evaluation.settings import Settings
from robustlab.runs.reporting import identity, score
from robustlab.runs.tracking import Tracker, tracked_here
from robustlab.runtime.errors import require
from robustlab.runtime.files import claim, contents, file_hash, write_text
from robustlab.runtime.progress import is_first_process
from robustlab.runtime.ranks import broadcast


def _folder(given: Path | None, home: Path, name: str, request: dict[str, Any]) -> Path:
    """Earlier results are never replaced. An unfinished evaluation with the same request is continued."""

    def same(folder: Path) -> bool:
        return (folder / "request.json").exists() and json.loads((folder / "request.json").read_text()) == request

    def unfinished(folder: Path) -> bool:
        return not (folder / "report.html").exists()

    if given:
        require(not contents(given) or same(given), f"{given} already holds other results; choose another --out")
        return given
    folders = (home / "evaluations" / f"{name}-{number}" for number in count(1))
    return next(folder for folder in folders if not folder.exists() or (same(folder) and unfinished(folder)))


def main(argv: list[str]) -> None:
    require(argv and not argv[0].startswith("-"), "name a run folder or a checkpoint first; see --help")
    start(argv)
    source, data, flags = open_checkpoint(Path(argv[0]), argv[1:])
    settings = Settings.among(flags)
    masks = [entry.spec.options.get("mask") for entry in flags.entries]
    about = identity(source, data)
    request = about | {"version": version("robustlab"), "entries": [e.plain() for e in flags.entries]}
    request |= {"settings": asdict(settings) | {"batch_size": None}, "model": source.model.config}
    request = json.loads(json.dumps(request | {"masks": [file_hash(mask) for mask in masks if mask]}))
    flags.trainer.placement()
    home, out = source.path.parent, Path()
    if is_first_process():
        name = Path(flags.battery).stem if flags.battery else "attacks" if flags.attack else "again"
        lock = claim(out := _folder(flags.out, home, name, request))
        write_text(out / "request.json", json.dumps(request))
    device = flags.trainer.launch()
    out = broadcast(out)
    tracker = Tracker(home if tracked_here(home) else out, flags.wandb)
    prefix = f"evaluation-{out.resolve().name}"
    score(
        source,
        data,
        flags.entries,
        settings,
        out=out,
        options=flags.trainer,
        device=device,
        tracker=tracker,
        prefix=prefix,
        about=about,
    )
    tracker.finish(source.path)
    if is_first_process():
        lock.release()
