"""Metrics go to `metrics.jsonl` always, and to one W&B run per study while W&B works."""

import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from robustlab.evaluation.results import Results
from robustlab.report.gallery import galleries
from robustlab.report.metric_names import scalars
from robustlab.report.pictures import plots
from robustlab.report.saving import flat_rows
from robustlab.runtime.errors import FOREIGN_FAULTS
from robustlab.runtime.files import write_text
from robustlab.runtime.lightning import pl
from robustlab.runtime.progress import say
from robustlab.runtime.ranks import is_writer


@dataclass
class WandbOptions:
    """Weights & Biases.

    Args:
        mode: `auto` follows WANDB_MODE, and is otherwise online if you are logged in and offline if not.
        project: By default WANDB_PROJECT, or robustlab.
        entity: The user or team.
        group: For runs that belong together.
        tags: Such as [ablation, v2].
        artifact: Also upload model.ckpt.
    """

    mode: Literal["auto", "online", "offline", "disabled"] = "auto"
    project: str | None = None
    entity: str | None = None
    group: str | None = None
    tags: list[str] = field(default_factory=list)
    artifact: bool = False


def tracked_here(folder: Path) -> bool:
    """Whether the folder has a W&B run that began there. A copied run's belongs to someone else."""
    path = folder / "wandb.json"
    return path.exists() and json.loads(path.read_text()).get("folder") == str(folder.resolve())


class Tracker:
    """Only the first process logs. The W&B run's identity is kept in `wandb.json`, for resuming and for evaluations."""

    def __init__(self, folder: Path, options: WandbOptions, config: Mapping[str, Any] | None = None) -> None:
        self.folder, self.options = folder, options
        self._run: Any = None
        self._stages: set[str] = set()
        mode = os.environ.get("WANDB_MODE") if options.mode == "auto" else options.mode
        if is_writer() and mode != "disabled":
            with self._survive():
                self._run = self._open(mode, config)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """End the W&B run, as failed if the work did not finish."""
        status = error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else int(bool(error))
        if self._run:
            with self._survive():
                self._run.finish(exit_code=status)

    def _open(self, mode: Any, config: Mapping[str, Any] | None) -> Any:
        import wandb

        if mode in (None, "", "online") and not wandb.login(prompt=False, verify=False):
            say("W&B: not logged in, so logging offline; upload later with 'wandb sync'")
            mode = "offline"
        path, options = self.folder / "wandb.json", self.options
        if not path.exists():
            project = options.project or os.environ.get("WANDB_PROJECT", "robustlab")
            identity = {"id": os.environ.get("WANDB_RUN_ID") or uuid.uuid4().hex[:12], "project": project}
            write_text(path, json.dumps(identity | {"entity": options.entity, "folder": str(self.folder.resolve())}))
        identity = json.loads(path.read_text())
        return wandb.init(
            **{key: identity[key] for key in ("id", "project", "entity")},
            name=self.folder.resolve().name,
            group=options.group,
            tags=options.tags or None,
            config=dict(config or {}),
            dir=self.folder,
            mode=mode or "online",
            resume="allow",
            settings=wandb.Settings(quiet=True, silent=mode == "offline", console="off"),
        )

    @contextmanager
    def _survive(self) -> Iterator[None]:
        """A failure of W&B ends the logging to it, and nothing else."""
        import wandb

        try:
            yield
        except (wandb.Error, ArithmeticError, *FOREIGN_FAULTS) as error:
            say(f"W&B failed, so results are kept only in {self.folder}: {' '.join(str(error).split())}")
            self._run = None

    def log(self, stage: str, metrics: Mapping[str, float], step: int) -> None:
        """Each stage has a step axis of its own, because W&B drops a step number that it has passed."""
        if not is_writer():
            return
        values = {f"{stage}/{name}": float(value) for name, value in {**metrics, "step": step}.items()}
        with (self.folder / "metrics.jsonl").open("a") as file:
            file.write(json.dumps(values) + "\n")
        if self._run:
            with self._survive():
                if stage not in self._stages:
                    self._stages.add(stage)
                    self._run.define_metric(f"{stage}/*", step_metric=f"{stage}/step")
                self._run.log(values)

    def log_results(self, results: Results, prefix: str) -> None:
        """Send an evaluation's figures, tables and pictures to W&B, with names that start with `prefix`."""
        if not self._run:
            return
        import wandb

        with self._survive():
            header, *rows = flat_rows(results)
            values: dict[str, Any] = {**scalars(results), "results": wandb.Table(header, rows)}
            for title, panel in results.about["panels"].items():
                values[title] = wandb.Table(list(panel[0]), [list(row.values()) for row in panel])
            values |= {f"{title} plot": wandb.Image(plot) for title, plot in plots(results).items()}
            if pictures := galleries(results):
                values["examples"] = [wandb.Image(each.picture, caption=each.caption) for each in pictures]
            self._run.log({f"{prefix}/{name.lower().replace(' ', '-')}": value for name, value in values.items()})

    def log_model(self, path: Path) -> None:
        """Upload the checkpoint, if the options ask for that."""
        if self._run and self.options.artifact and path.is_file():
            with self._survive():
                self._run.log_artifact(str(path), f"model-{self._run.id}", "model")


class StageLogger(pl.loggers.Logger):
    """Hands one stage's Lightning metrics to the tracker."""

    def __init__(self, tracker: Tracker, stage: str) -> None:
        super().__init__()
        self.tracker, self.stage = tracker, stage

    @property
    def name(self) -> str:
        return self.stage

    @property
    def version(self) -> str:
        return ""

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        self.tracker.log(self.stage, metrics, step or 0)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """The tracker was given the whole recipe when it opened the run."""
