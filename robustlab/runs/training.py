"""`robustlab.train_run`: train a recipe into a run folder, and evaluate the result."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from robustlab.evaluation.results import Results
from robustlab.evaluation.settings import Settings
from robustlab.models import checkpoint
from robustlab.runs.extra import read_extra
from robustlab.runs.folder import check_folder, inputs_of, new_folder, write_folder
from robustlab.runs.options import open_data
from robustlab.runs.plan import Plan, read_plan
from robustlab.runs.reporting import Subject, score
from robustlab.runs.run import Run
from robustlab.runs.session import holding, quiet_lightning, stopping_on_sigterm
from robustlab.runs.tracking import Tracker
from robustlab.runtime.digests import digest, users_code
from robustlab.runtime.errors import require
from robustlab.runtime.progress import say
from robustlab.runtime.ranks import barrier, broadcast, is_writer


def train_run(
    recipe: str | Path,
    changes: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    resume: bool = False,
) -> Results:
    """Train every stage of a recipe, attack the result and write the run folder, as `python train.py` does.

    With several devices, the other ranks run your script from its beginning, as they do for a Lightning Trainer.

    Args:
        recipe: One of ours by name, a YAML file, or a run's `config.yaml`.
        changes: Fields to replace, named as the flags are, such as `{"main.epochs": 3}`, or as nested dicts.
        out: The run folder; by default a new one under `runs/`.
        resume: Continue the run in `out`, or start it if it is new.

    Returns:
        The closing evaluation, on every rank. Its `folder` is the run folder.

    Example:
        >>> results = robustlab.train_run("my-recipe.yaml", {"data.root": "GTSRB", "seed": 1}, out="runs/signs")
    """
    return carry_out(read_plan(recipe, changes), out, resume)


def carry_out(plan: Plan, out: str | Path | None = None, resume: bool = False) -> Results:
    """`train_run`, for a recipe that has been read."""
    require(out or not resume, "--resume needs the run's folder as --out")
    resume = resume or os.environ.get("SLURM_RESTART_COUNT", "0") != "0"
    entries, settings = plan.evaluation.entries(), Settings.among(plan.evaluation)
    with quiet_lightning():
        device, data = plan.trainer.launch(), open_data(plan.data)
        require(len(data.train) >= 2 and len(data.val), "these data have no training images")
        require(any(entry.images in (None, *data.subsets) for entry in entries), "these data suit none of the attacks")
        plan.study.check(data)
        extras = {source: read_extra(source, data) for source in set(plan.study.extras().values())}
        inputs = inputs_of(plan, data) if is_writer() else {}

        def choose() -> Path:
            check_folder(folder := Path(out) if out else new_folder(plan), resume, plan, inputs)
            return folder

        record = {"seed": plan.seed, "data": plan.data, "substitute": asdict(plan.study.classifier())}
        record["evaluation"] = {"entries": [entry.plain() for entry in entries], "settings": asdict(settings)}
        record["made_with"] = digest(plan.trainer.effects(), broadcast(users_code()))
        with (
            holding(choose, lambda folder: write_folder(folder, plan, inputs)) as folder,
            stopping_on_sigterm(f"To continue, run the same command with --out {folder} --resume"),
            Tracker(folder, plan.wandb, plan.config()) as tracker,
        ):
            say(f"Run folder: {folder}")
            if not broadcast((folder / "model.ckpt").exists()):
                model = plan.study.train(Run(folder, plan.seed, plan.trainer, device, record, tracker, extras), data)
                if is_writer():
                    checkpoint.save(model, folder / "model.ckpt", record)
                barrier()
            subject = Subject(checkpoint.read(folder), data)
            return score(subject, entries, settings, folder, plan.trainer, device, tracker, "test")
