"""Weight averaging that the other callbacks can measure."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from robustlab.runtime.errors import require
from robustlab.runtime.lightning import pl, require_our_package


def _update(decay: float, averages: Sequence[Tensor], values: Sequence[Tensor], count: Tensor) -> None:
    """By interpolation, which leaves a frozen weight the same bit for bit. Counters are copied."""
    if averages[0].is_floating_point():
        torch._foreach_lerp_(list(averages), list(values), max(1 - decay, 9 / (10 + int(count))))
    else:
        torch._foreach_copy_(list(averages), list(values))


class WeightAveraging(pl.callbacks.WeightAveraging):
    """Validates, saves and ends with an exponential moving average of the weights and batch statistics.

    Unlike Lightning's own, it forgets the first weights quickly, keeps a frozen front exact, and is what
    `RobustAccuracy` measures whatever the order of the callbacks.

    Args:
        decay: The share of the average that each step keeps.

    Example:
        >>> trainer = L.Trainer(callbacks=[robustlab.WeightAveraging(0.995), robustlab.RobustAccuracy()])
    """

    def __init__(self, decay: float = 0.995) -> None:
        require(0 < decay < 1, "an average's decay must be between 0 and 1, such as 0.995")
        super().__init__(multi_avg_fn=partial(_update, decay))

    def setup(self, trainer: pl.Trainer, pl_module: pl.LightningModule, stage: str) -> None:
        require_our_package(trainer)

    def on_fit_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        """Here the module is on its device, and a named network has been built."""
        waiting = vars(self).pop("_waiting", None)
        super().setup(trainer, pl_module, "fit")
        if waiting:
            super().on_load_checkpoint(trainer, pl_module, waiting)

    def on_load_checkpoint(self, trainer: pl.Trainer, pl_module: pl.LightningModule, checkpoint: dict) -> None:
        if trainer.state.fn == "fit":
            self._waiting = checkpoint

    def on_validation_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        self.swap(trainer, pl_module)

    on_validation_end = on_validation_start

    def on_validation_epoch_start(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        """Lightning's class would swap here, between the other callbacks' hooks."""

    on_validation_epoch_end = on_validation_epoch_start

    def swap(self, trainer: pl.Trainer, pl_module: pl.LightningModule) -> None:
        """During a fit, exchange the module's weights and their average."""
        if trainer.state.fn == "fit":
            super().on_validation_epoch_start(trainer, pl_module)


@contextmanager
def averaged(trainer: pl.Trainer) -> Iterator[None]:
    """The module holds its averaged weights, if the Trainer keeps any."""
    keepers = [each for each in trainer.callbacks if isinstance(each, WeightAveraging)]  # type: ignore[attr-defined]
    for keeper in keepers:
        keeper.swap(trainer, trainer.lightning_module)
    yield
    for keeper in keepers:
        keeper.swap(trainer, trainer.lightning_module)
