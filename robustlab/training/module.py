"""What our LightningModules share: the optimiser, the logged metrics, and checkpoints that `robustlab.load` opens."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Literal, get_args

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchmetrics import MeanMetric

from robustlab.attacks.core.accelerate import learns_channels_last
from robustlab.attacks.core.checks import check_input, is_right
from robustlab.data.images import as_float
from robustlab.data.split import unpack
from robustlab.models import checkpoint
from robustlab.models.layers import layers_of
from robustlab.runtime.errors import require, unknown
from robustlab.runtime.lightning import MIXED, OTHER, pl
from robustlab.training.augment import Augment
from robustlab.training.muon import Muon

Optimizer = Literal["adamw", "sgd", "muon"]
Decay = Literal["cosine", "constant", "tenfold"]
WARM_UP = 0.2
"""The share of training over which the cosine schedule's rate rises, and by default an attack's eps."""


def model_in(given: nn.Module | Mapping[str, Any]) -> nn.Module:
    """The model itself, the one inside a module of ours, or a new one from the description in saved hyperparameters."""
    if isinstance(given, Mapping):
        return checkpoint.rebuild(given)
    return given.model if isinstance(given, TrainingModule) else given


class TrainingModule(pl.LightningModule):
    """Trains the weights of `model` that require gradients. A subclass says what the loss of a batch is.

    The Trainer sets the length of training, and the data set the batch size. It logs `loss`, and after validation and
    testing `val/accuracy`, `val/loss`, `test/accuracy` and `test/loss`.
    """

    model: nn.Module

    def __init__(
        self,
        own: Mapping[str, Any],
        optimizer: Optimizer,
        rate: float,
        weight_decay: float,
        decay: Decay,
        drops: Sequence[float],
        augment: Augment | Mapping[str, float] | None,
    ) -> None:
        """`own` holds the subclass's other arguments as plain values, to be saved with these."""
        super().__init__()
        for name, value, choices in ("optimizer", optimizer, Optimizer), ("decay", decay, Decay):
            if value not in get_args(choices):
                raise unknown(name, value, get_args(choices))
        require(rate > 0 and weight_decay >= 0, "rate must be positive, and weight_decay not negative")
        require(decay == "tenfold" or not drops, "drops go with decay='tenfold'")
        require(all(0 <= drop <= 1 for drop in drops), "drops are shares of the training, such as [0.5, 0.75]")
        valid = all(0 <= own.get(name, 0) < 1 for name in ("perturbation", "perturbation_from"))
        require(valid, "perturbation and perturbation_from must be at least 0 and below 1")
        self.augment = Augment(**augment) if isinstance(augment, Mapping) else augment
        self._means: dict[str, MeanMetric] = {}
        self.summary: dict[str, Any] | None = None
        """Plain values to keep with a study's checkpoint of this stage."""
        plain = {"optimizer": optimizer, "rate": rate, "weight_decay": weight_decay, "decay": decay}
        self.save_hyperparameters(
            {**own, **plain, "drops": list(drops), "augment": self.augment and asdict(self.augment)}
        )

    def _class(self) -> type:
        """`isinstance` asks for this when a type does not match. If the other Lightning package is asking, its Trainer
        is about to say only that a LightningModule must be a LightningModule, so give the real cause instead."""
        require(not sys._getframe(1).f_globals.get("__name__", "").startswith(f"{OTHER}."), MIXED)
        return type(self)

    if not TYPE_CHECKING:
        __class__ = property(_class, object.__dict__["__class__"].__set__)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        """Of one batch, after augmentation."""
        raise NotImplementedError

    def networks(self) -> list[nn.Module]:
        """The parts of the model that each end in an output layer."""
        return [self.model]

    @property
    def progress(self) -> float:
        """From 0 at the first step to 1 after the last."""
        require(self._total_steps > 0, "a changing rate or eps needs to know the length of training; set max_steps")
        return self.global_step / self._total_steps

    @property
    def strength(self) -> float:
        """The share of its eps that the training attack has reached."""
        ramp = WARM_UP if self.hparams.get("ramp") is None else self.hparams["ramp"]
        return min(self.progress / ramp, 1) if ramp else 1

    @property
    def perturbation(self) -> float:
        """The size of the adversarial weight perturbation at this step."""
        size, start = self.hparams.get("perturbation", 0), self.hparams.get("perturbation_from", 0)
        return size if size and (not start or self.progress >= start) else 0

    def forward(self, images: Tensor) -> Tensor:
        """Logits for NCHW images in [0, 1]."""
        return self.model(images)

    def setup(self, stage: str) -> None:
        if stage == "fit" and not self.model.training:  # Lightning would leave a loaded model in eval mode
            self.train()

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        images, labels = self._unpacked(batch, batch_idx)
        images = self.augment(images) if self.augment else images
        loss = self.loss(images if learns_channels_last(self) else images.contiguous(), labels)
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._measure("val", dataloader_idx, *self._unpacked(batch, batch_idx))

    def test_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> None:
        self._measure("test", dataloader_idx, *self._unpacked(batch, batch_idx))

    def on_validation_epoch_end(self) -> None:
        self._log_means()

    def on_test_epoch_end(self) -> None:
        self._log_means()

    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> Tensor:
        return self(batch if isinstance(batch, Tensor) else self._unpacked(batch, batch_idx)[0])

    def configure_optimizers(self) -> Any:
        plan, steps = self.hparams, self.trainer.estimated_stepping_batches
        self._total_steps = int(steps) if math.isfinite(steps) else -1
        weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        rate, weight_decay = plan["rate"], plan["weight_decay"]
        optimizer: torch.optim.Optimizer
        if plan["optimizer"] == "sgd":
            optimizer = torch.optim.SGD(weights, rate, momentum=0.9, weight_decay=weight_decay)
        elif plan["optimizer"] == "muon":
            hidden = {layer.weight for network in self.networks() for layer in [*layers_of(network).values()][:-1]}
            optimizer = Muon(weights, hidden, rate, weight_decay)  # type: ignore[arg-type]
        else:
            fused = not self.trainer.gradient_clip_val  # Lightning cannot clip before a fused step in mixed precision
            optimizer = torch.optim.AdamW(weights, rate, weight_decay=weight_decay, fused=fused)
        if plan["decay"] != "constant":
            _ = self.progress
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: self._rate_share(step))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_save_checkpoint(self, content: dict[str, Any]) -> None:
        content[checkpoint.TRAINER_KEY] = checkpoint.describe(self.model)

    def _rate_share(self, step: int) -> float:
        done = (step + 0.5) / self._total_steps
        if self.hparams["decay"] == "cosine":
            return 5 * done if done < WARM_UP else (1 + math.cos(math.pi * (done - WARM_UP) / (1 - WARM_UP))) / 2
        return 0.1 ** sum(done >= drop for drop in self.hparams["drops"])

    def _unpacked(self, batch: Any, number: int) -> tuple[Tensor, Tensor]:
        images, labels = unpack(batch)
        if number == 0:
            check_input(images, labels)
        return as_float(images) if images.dtype == torch.uint8 else images, labels.long()

    def _measure(self, prefix: str, loader: int, images: Tensor, labels: Tensor) -> None:
        logits = self(images).float()
        figures = {
            "accuracy": is_right(logits, labels).float(),
            "loss": F.cross_entropy(logits, labels, reduction="none"),
        }
        for name, value in figures.items():
            key = f"{prefix}/{name}" + f"/dataloader_idx_{loader}" * bool(loader)
            self._means.setdefault(key, MeanMetric(nan_strategy="disable").to(self.device)).update(value)

    def _log_means(self) -> None:
        """Lightning's own mean over ranks rounds their mean number of images down, which overstates accuracy."""
        for name, mean in self._means.items():
            self.log(name, mean.compute(), prog_bar="accuracy" in name, sync_dist=True, reduce_fx="max")
        self._means = {}
