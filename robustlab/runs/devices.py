"""The `--trainer.*` flags, and starting one process for each device."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

import torch

from robustlab.attacks.core.reduced import has_bf16
from robustlab.runtime.errors import require
from robustlab.runtime.lightning import fabric

PLACEMENT = {"accelerator", "devices", "num_nodes", "strategy", "enable_progress_bar"}
PATIENCE = timedelta(hours=12)
"""How long ranks wait for each other: one may be filling a cache, or have drawn the hard images of an attack."""


@dataclass
class TrainerOptions:
    """Lightning Trainer flags, applied to every stage.

    Args:
        accelerator: `auto` takes CUDA if there is any.
        devices: On each node; -1 for all its GPUs. More than one means DDP.
        num_nodes: For torchrun or SLURM.
        strategy: `ddp` uses DDP even on one device. `auto` uses it when there are several.
        precision: For training; `auto` is bf16-mixed where the hardware has bf16. Verdicts are always in fp32.
        sync_batchnorm: Share batch statistics between GPUs.
        max_epochs: Replaces every stage's own length.
        max_steps: Likewise, in batches.
        limit_train_batches: Batches, or the share of them, in each epoch.
        gradient_clip_val: The largest gradient norm.
        enable_progress_bar: Show Lightning's bar.
    """

    accelerator: Literal["auto", "cpu", "gpu", "cuda"] = "auto"
    devices: int = 1
    num_nodes: int = 1
    strategy: Literal["auto", "ddp"] = "auto"
    precision: Literal["32-true", "bf16-mixed", "16-mixed", "auto"] = "auto"
    sync_batchnorm: bool = False
    max_epochs: int | None = None
    max_steps: int | None = None
    limit_train_batches: int | float | None = None
    gradient_clip_val: float | None = None
    enable_progress_bar: bool = True

    def __post_init__(self) -> None:
        for name in ("num_nodes", "max_epochs", "max_steps", "limit_train_batches"):
            require(getattr(self, name) is None or getattr(self, name) > 0, f"trainer.{name} must be positive")
        require(self.devices >= 1 or self.devices == -1, "trainer.devices must be at least 1, or -1 for all GPUs")

    def placement(self) -> dict[str, Any]:
        """The Trainer's `accelerator`, `devices` and `num_nodes`, checked against this machine."""
        gpus = 0 if self.accelerator == "cpu" else torch.cuda.device_count()
        require(gpus or self.accelerator in ("auto", "cpu"), "trainer.accelerator asks for a GPU, but none is visible")
        require(not gpus or self.devices <= gpus, f"trainer.devices is {self.devices}, but there are {gpus} GPUs")
        require(gpus or not self.sync_batchnorm, "trainer.sync_batchnorm needs GPUs")
        devices = max(gpus, 1) if self.devices == -1 else self.devices
        return {"accelerator": "cuda" if gpus else "cpu", "devices": devices, "num_nodes": self.num_nodes}

    def precision_on(self, device: torch.device) -> Literal["32-true", "bf16-mixed", "16-mixed"]:
        """The Trainer's `precision`."""
        if self.precision != "auto":
            return self.precision
        return "bf16-mixed" if has_bf16(device) else "32-true"

    def is_distributed(self) -> bool:
        """Whether stages train under DDP."""
        return self.strategy == "ddp" or self.placement()["devices"] * self.num_nodes > 1

    def launch(self) -> torch.device:
        """Start the other ranks, which run the same program from its beginning. Returns this rank's device."""
        strategy = fabric.strategies.DDPStrategy(timeout=PATIENCE) if self.is_distributed() else "auto"
        launched = fabric.Fabric(**self.placement(), strategy=strategy)
        launched.launch()
        return launched.device

    def effects(self) -> dict[str, Any]:
        """The options that change what a stage learns, as opposed to where it runs."""
        return {name: value for name, value in vars(self).items() if name not in PLACEMENT}
