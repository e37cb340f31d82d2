"""Keeping the checkpoint with the best robust accuracy."""

from datetime import timedelta
from pathlib import Path
from typing import Literal, TypedDict, Unpack

from robustlab.runtime.lightning import pl, require_our_package


class CheckpointOptions(TypedDict, total=False):
    """The arguments of Lightning's `ModelCheckpoint` that are left to choose."""

    dirpath: str | Path | None
    filename: str | None
    verbose: bool
    save_last: bool | Literal["link"] | None
    save_top_k: int
    save_on_exception: bool
    save_weights_only: bool
    auto_insert_metric_name: bool
    every_n_train_steps: int | None
    train_time_interval: timedelta | None
    every_n_epochs: int | None
    save_on_train_epoch_end: bool | None
    enable_version_counter: bool


class BestRobustCheckpoint(pl.callbacks.ModelCheckpoint):
    """Keeps the weights whose validation images best survive all of `RobustAccuracy`'s attacks together.

    Args:
        model: `pipeline` for a model that has a main classifier and further parts.
        options: Any of `ModelCheckpoint`'s, such as `dirpath`.

    Example:
        >>> trainer = L.Trainer(callbacks=[robustlab.RobustAccuracy(), robustlab.BestRobustCheckpoint()])
        >>> trainer.fit(module, datamodule=data)
        >>> trainer.test(datamodule=data, ckpt_path="best")
    """

    def __init__(self, model: str = "main", **options: Unpack[CheckpointOptions]) -> None:
        options.setdefault("filename", "best-robust")
        super().__init__(monitor=f"val/all-attacks/{model}/robust", mode="max", **options)

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        require_our_package(trainer)
        super().setup(trainer, pl_module, stage)
