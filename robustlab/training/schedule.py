"""How long and how fast a stage trains, and the LightningModule that follows such a schedule."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

import pytorch_lightning as pl
import torch
from torch import Tensor, nn

from robustlab.models.layers import layers_of
from robustlab.runtime.errors import require
from robustlab.training.augment import Augment
from robustlab.training.muon import Muon


@dataclass
class Schedule:
    """Args:
    epochs: Passes over the training images. With 0, the starting weights are kept.
    steps: Train for this many batches, in place of `epochs`.
    batch_size: The total over all devices.
    optimizer: SGD has momentum 0.9. Muon takes the hidden layers, and leaves the rest to AdamW.
    rate: The highest learning rate.
    weight_decay: As the optimizer defines it.
    decay: `cosine` warms up for a fifth of the steps and then falls to zero. `tenfold` falls at `drops`.
    drops: Shares of the training, such as [0.3, 0.6].
    balance: From 0, which takes each image once an epoch, to 1, which draws every class equally often.
    """

    epochs: int = 10
    steps: int | None = None
    batch_size: int = 128
    optimizer: Literal["adamw", "sgd", "muon"] = "adamw"
    rate: float = 0.006
    weight_decay: float = 0.05
    decay: Literal["cosine", "constant", "tenfold"] = "cosine"
    drops: list[float] = field(default_factory=list)
    balance: float = 0.5
    augment: Augment = field(default_factory=Augment)

    def __post_init__(self) -> None:
        require(self.epochs >= 0 and (self.steps is None or self.steps >= 1), "epochs and steps must be at least 1")
        require(self.batch_size >= 2, "batch_size must be at least 2")
        require(self.rate > 0 and self.weight_decay >= 0, "rate must be positive, and weight_decay not negative")
        require(0 <= self.balance <= 1, "balance must be between 0 and 1")


class ScheduledModule(pl.LightningModule):
    """Trains the weights of `model` that require gradients. A subclass says what the loss of a batch is."""

    def __init__(self, model: nn.Module, schedule: Schedule) -> None:
        super().__init__()
        self.model, self.schedule = model, schedule
        self.summary: dict[str, Any] | None = None
        """Plain values to keep with the stage's checkpoint."""

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def networks(self) -> list[nn.Module]:
        """The parts of the model that each end in an output layer."""
        return [self.model]

    def batch_loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        return self.loss(self.schedule.augment(inputs), labels)

    @property
    def progress(self) -> float:
        """From 0 at the first step to 1 after the last."""
        return self.global_step / self.total_steps

    def forward(self, images: Tensor) -> Tensor:
        return self.model(images)

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        loss = self.batch_loss(*batch)
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> None:
        """The `RobustAccuracy` callback does the measuring."""

    test_step = validation_step

    def configure_optimizers(self) -> Any:
        plan, self.total_steps = self.schedule, max(int(self.trainer.estimated_stepping_batches), 1)
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        optimizer: torch.optim.Optimizer
        if plan.optimizer == "sgd":
            optimizer = torch.optim.SGD(weights, plan.rate, momentum=0.9, weight_decay=plan.weight_decay)
        elif plan.optimizer == "muon":
            hidden = {layer.weight for network in self.networks() for layer in [*layers_of(network).values()][:-1]}
            optimizer = Muon(weights, hidden, plan.rate, plan.weight_decay)  # type: ignore[arg-type]
        else:
            fused = not self.trainer.gradient_clip_val  # Lightning cannot clip before a fused step in mixed precision
            optimizer = torch.optim.AdamW(weights, plan.rate, weight_decay=plan.weight_decay, fused=fused)

        def share(step: int) -> float:
            done = (step + 0.5) / self.total_steps
            if plan.decay == "cosine":
                return 5 * done if done < 0.2 else (1 + math.cos(math.pi * (done - 0.2) / 0.8)) / 2
            return 0.1 ** sum(done >= drop for drop in plan.drops) if plan.decay == "tenfold" else 1

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, share)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}
