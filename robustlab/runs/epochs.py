"""What happens between the epochs of a stage: seeding, saving, and a line of progress."""

import time
import zlib
from pathlib import Path
from typing import Any

import torch

from robustlab.attacks.core.guard import reseed
from robustlab.runtime.errors import require
from robustlab.runtime.files import atomic
from robustlab.runtime.lightning import pl
from robustlab.runtime.progress import say


class WholeFiles(pl.plugins.TorchCheckpointIO):  # type: ignore[name-defined]
    """Saves a checkpoint so that a kill at any moment leaves the old one or the new one."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as file:
            torch.save(checkpoint, file)


class Resumable(pl.Callback):
    """Seeds each epoch afresh and saves after it, so that a resumed stage repeats the uninterrupted one.

    Attributes:
        seconds: Spent on the stage's batches so far, without validation and saving.
    """

    def __init__(self, path: Path, seed: int) -> None:
        self.path, self.seed, self.seconds, self._since = path, seed, 0.0, 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"seconds": self.seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.seconds = state_dict["seconds"]

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.seconds, self._since = self.seconds + time.monotonic() - self._since, time.monotonic()

    def on_train_epoch_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        reseed(pl_module.device, zlib.crc32(f"{self.seed} {trainer.current_epoch} {trainer.global_rank}".encode()))
        self._since = time.monotonic()

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        finite = all(weight.isfinite().all() for weight in pl_module.parameters() if weight.requires_grad)
        require(finite, f"training diverged in stage {self.path.parent.name}; lower its rate")
        trainer.save_checkpoint(self.path, weights_only=False)


class ValidateLast(pl.Callback):
    """Makes a stage that validates only now and then do so at its end too, where its weights are the ones kept."""

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any, **__: Any) -> None:
        if trainer.current_epoch + 1 == trainer.max_epochs or trainer.global_step == trainer.max_steps:
            trainer.check_val_every_n_epoch = 1
            trainer.should_stop |= trainer.global_step == trainer.max_steps


class EpochLines(pl.Callback):
    """Progress for a log file: a line an epoch, in place of a bar."""

    def __init__(self, epochs: int) -> None:
        self.epochs, self.started = epochs, time.monotonic()

    def on_train_epoch_end(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        loss, seconds = float(trainer.callback_metrics["loss"]), time.monotonic() - self.started
        say(f"  epoch {trainer.current_epoch + 1}/{self.epochs}: loss {loss:.3f}, {seconds:.0f} s")
