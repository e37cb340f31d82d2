"""A run folder, and the stages that fill it."""

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from robustlab.attacks.core.accelerate import learns_channels_last
from robustlab.attacks.core.guard import reseed
from robustlab.callbacks.averaging import WeightAveraging
from robustlab.callbacks.best_epoch import BestEpoch
from robustlab.data.batches import Batches
from robustlab.data.split import Split
from robustlab.evaluation.battery import entries_of
from robustlab.evaluation.runner import run_battery
from robustlab.evaluation.settings import Settings
from robustlab.models import checkpoint
from robustlab.runs.devices import TrainerOptions
from robustlab.runs.epochs import EpochLines, Resumable, ValidateLast, WholeFiles
from robustlab.runs.tracking import StageLogger, Tracker
from robustlab.runtime.errors import NotFiniteError, require
from robustlab.runtime.files import atomic
from robustlab.runtime.lightning import pl
from robustlab.runtime.progress import redraw_rarely, say
from robustlab.runtime.ranks import barrier, broadcast, is_writer
from robustlab.training.adversary import validation_attacks
from robustlab.training.module import TrainingModule
from robustlab.training.settings import Schedule

VALIDATIONS = 4
"""Times that a stage is measured on validation images."""
CHOOSING_IMAGES = 1000
"""Validation images that pick the best epoch."""


def _choosing(module: TrainingModule, plan: Schedule, val: Split | None) -> list[BestEpoch]:
    """The callback that keeps the best epoch, if the stage wants one. A cosine schedule's best is never early."""
    trained_on = module.hparams.get("attack")
    specs = [plan.validation] if plan.validation else validation_attacks(trained_on) if trained_on else []
    if not (specs and val and plan.keep == "best"):
        return []

    def measure() -> float:
        results = run_battery(module.model, val, entries_of(specs), Settings(limit=CHOOSING_IMAGES))
        return (results.worst_case or results.rows)[0]["robust"]

    return [BestEpoch(measure, 0.6 if plan.decay == "cosine" else 0)]


@dataclass
class Run:
    """Each stage leaves `stages/NAME/model.ckpt`, and is skipped when that exists.

    Attributes:
        record: Saved in each stage's checkpoint, so that it can be evaluated by itself.
        extras: The extra training images, by the setting that names them.
    """

    folder: Path
    seed: int
    options: TrainerOptions
    device: torch.device
    record: dict[str, Any]
    tracker: Tracker | None = None
    extras: Mapping[str, Split] = field(default_factory=dict)

    def begin(self, stage: str) -> int:
        """Seed torch for building this stage's model, and return the stage's seed."""
        reseed(self.device, seed := zlib.crc32(f"{self.seed} {stage}".encode()))
        return seed

    def finished(self, stage: str, model: nn.Module) -> bool:
        """Load the stage's weights into `model`, if it has ended before."""
        if not broadcast((path := self._output(stage)).exists()):
            return False
        say(f"Stage {stage}: finished earlier")
        checkpoint.load_weights(model, checkpoint.read_file(path)["state_dict"], path)
        model.eval()
        return True

    def fit(
        self,
        stage: str,
        module: TrainingModule,
        plan: Schedule,
        train: Callable[[], Split],
        val: Split | None,
        *callbacks: pl.Callback,
    ) -> None:
        """One `Trainer.fit` of `module`, for as long as `plan` says and with its batch size.

        `train` is called only if the stage has still to run, since making its images may be slow.
        """
        if self.finished(stage, module.model):
            return
        if not (plan.epochs or plan.steps):
            return self._end(stage, module.model.eval())
        options, last = self.options, self._output(stage).with_name("last.ckpt")
        split, seed = train(), self.begin(stage)
        if self.device.type == "cuda" and split.images.nbytes < torch.cuda.mem_get_info(self.device)[1] / 4:
            split = split.to(self.device)
        extra = self.extras[plan.extra] if plan.extra else None
        fits = extra is None or extra.images.shape[1:] == split.images.shape[1:]
        require(fits, f"stage {stage} trains on stored views or features, so it cannot take extra images")
        mixing = {"balance": plan.balance, "share": plan.extra_share}
        batches = Batches(split, plan.batch_size, train=True, seed=seed, extra=extra, **mixing)
        callbacks += (*_choosing(module, plan, val), *([WeightAveraging(plan.average)] if plan.average else []))
        steps = options.max_steps or (None if options.max_epochs else plan.steps)
        epochs = options.max_epochs or (math.ceil(steps / len(batches)) if steps else plan.epochs)
        say(f"Stage {stage}: {steps or epochs} {'steps' if steps else 'epochs'} on {len(split):,} images")
        shown = EpochLines(epochs) if redraw_rarely() else pl.callbacks.TQDMProgressBar(5)
        bars = [shown] if options.enable_progress_bar else []
        trainer = pl.Trainer(
            **options.placement(),
            strategy="ddp" if options.is_distributed() else "auto",
            precision=options.precision_on(self.device),
            sync_batchnorm=options.sync_batchnorm,
            gradient_clip_val=options.gradient_clip_val,
            limit_train_batches=options.limit_train_batches,
            max_epochs=options.max_epochs or (-1 if steps else epochs),
            max_steps=steps or -1,
            check_val_every_n_epoch=max(epochs // VALIDATIONS, 1),
            num_sanity_val_steps=0,
            limit_val_batches=None if val else 0,
            use_distributed_sampler=False,
            log_every_n_steps=min(50, len(batches)),
            logger=StageLogger(self.tracker, stage) if self.tracker else False,
            callbacks=[*callbacks, ValidateLast(), resumable := Resumable(last, seed), *bars],
            plugins=[WholeFiles()],
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=options.enable_progress_bar and not redraw_rarely(),
            default_root_dir=last.parent,
        )
        if learns_channels_last(module):
            module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        resumed = last if broadcast(last.exists()) else None
        try:
            trainer.fit(module, batches, val and Batches(val, 256, train=False), ckpt_path=resumed, weights_only=True)
        except NotFiniteError:
            raise NotFiniteError(f"training diverged in stage {stage}; lower its rate") from None
        # Back to the layout that a resumed run loads it in, since later stages would round differently otherwise.
        module.model.eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        if module.summary and "best epoch" in module.summary and val:
            say(f"Stage {stage}: kept epoch {module.summary['best epoch']}, the best on validation images")
        self._end(stage, module.model, (module.summary or {}) | {"seconds": resumable.seconds})
        if is_writer():
            last.unlink(missing_ok=True)

    def solve(self, stage: str, model: nn.Module, change: Callable[[], None]) -> None:
        """A stage that is a plain function. `change` alters `model`, and every rank takes the first one's result."""
        if self.finished(stage, model):
            return
        say(f"Stage {stage}")
        self.begin(stage)
        change()
        self._end(stage, model.eval())

    def keep(self, stage: str, compute: Callable[[], Any]) -> Any:
        """A stage whose result is tensors and plain values rather than a model."""
        path = self._output(stage).with_name("result.pt")
        if not broadcast(path.exists()):
            say(f"Stage {stage}")
            self.begin(stage)
            result = compute()
            if is_writer():
                with atomic(path) as file:
                    torch.save(result, file)
            barrier()
        return checkpoint.read_file(path)

    def log(self, stage: str, metrics: Mapping[str, float]) -> None:
        """Record figures of a stage that has no Trainer."""
        if self.tracker:
            self.tracker.log(stage, metrics, 0)

    def summary(self, stage: str) -> dict[str, Any]:
        """What a finished stage noted about its training, such as its `seconds`."""
        return checkpoint.read_file(self._output(stage))["record"].get("summary") or {}

    def _output(self, stage: str) -> Path:
        return self.folder / "stages" / stage / "model.ckpt"

    def _end(self, stage: str, model: nn.Module, summary: dict[str, Any] | None = None) -> None:
        """Every rank takes the saved weights: batch-norm statistics differ between ranks until then."""
        path = self._output(stage)
        if is_writer():
            checkpoint.save(model, path, self.record | {"summary": summary})
        barrier()
        if not is_writer():
            checkpoint.load_weights(model, checkpoint.read_file(path)["state_dict"], path)
