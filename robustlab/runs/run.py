"""A run folder, and the stages that fill it."""

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from robustlab.attacks.core.guard import reseed
from robustlab.data.batches import Batches
from robustlab.data.split import Split
from robustlab.models import checkpoint
from robustlab.runs.devices import TrainerOptions
from robustlab.runs.epochs import EpochLines, Resumable, ValidateLast, WholeFiles
from robustlab.runs.tracking import StageLogger, Tracker
from robustlab.runtime.errors import NotFiniteError
from robustlab.runtime.files import atomic
from robustlab.runtime.lightning import pl
from robustlab.runtime.progress import redraw_rarely, say
from robustlab.runtime.ranks import barrier, broadcast, is_writer
from robustlab.training.module import TrainingModule
from robustlab.training.settings import Schedule

VALIDATIONS = 4
"""Times that a stage is measured on validation images."""


@dataclass
class Run:
    """Each stage leaves `stages/NAME/model.ckpt`, and is skipped when that exists.

    Attributes:
        record: Saved in each stage's checkpoint, so that it can be evaluated by itself.
    """

    folder: Path
    seed: int
    options: TrainerOptions
    device: torch.device
    record: dict[str, Any]
    tracker: Tracker | None = None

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
        batches = Batches(split, plan.batch_size, train=True, balance=plan.balance, seed=seed)
        steps = options.max_steps or (None if options.max_epochs else plan.steps)
        epochs = options.max_epochs or (math.ceil(steps / len(batches)) if steps else plan.epochs)
        say(f"Stage {stage}: {steps or epochs} {'steps' if steps else 'epochs'} on {len(split):,} images")
        shown = EpochLines(epochs) if redraw_rarely() else pl.callbacks.TQDMProgressBar(5)
        bars = [shown] if options.enable_progress_bar else []
        trainer = pl.Trainer(
            **options.placement(),
            strategy="ddp" if options.is_distributed() else "auto",
            precision=options.precision,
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
            callbacks=[*callbacks, ValidateLast(), Resumable(last, seed), *bars],
            plugins=[WholeFiles()],
            enable_checkpointing=False,
            enable_model_summary=False,
            enable_progress_bar=options.enable_progress_bar and not redraw_rarely(),
            default_root_dir=last.parent,
        )
        module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        resumed = last if broadcast(last.exists()) else None
        try:
            trainer.fit(module, batches, val and Batches(val, 256, train=False), ckpt_path=resumed, weights_only=True)
        except NotFiniteError:
            raise NotFiniteError(f"training diverged in stage {stage}; lower its rate") from None
        # Back to the layout that a resumed run loads it in, since later stages would round differently otherwise.
        module.model.eval().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        self._end(stage, module.model, module.summary)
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
        """What the module of a finished stage noted about its training."""
        return checkpoint.read_file(self._output(stage))["record"]["summary"]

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
