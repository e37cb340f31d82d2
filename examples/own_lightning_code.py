"""`adversarial_loss` and the callbacks in your own Lightning code: tuning a last layer on drawn (synthetic) signs."""

from typing import Any

import pytorch_lightning as pl
import torch

import robustlab
from datamodules import DrawnSigns


class Mine(pl.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.front, self.back = torch.nn.Conv2d(3, 32, 4, 4).requires_grad_(False), torch.nn.Linear(2048, 12)

    def forward(self, images: torch.Tensor) -> torch.Tensor:  # images in [0, 1]; normalise in here
        return self.back(self.front(4 * images - 1).relu().flatten(1))

    def training_step(self, batch: Any) -> torch.Tensor:
        return robustlab.adversarial_loss(self, batch[0], batch[1], attack="pgd:eps=4/255,steps=2")

    def validation_step(self, batch: Any) -> None:
        pass

    def configure_optimizers(self) -> Any:
        return torch.optim.Adam(self.back.parameters(), 0.003)


pl.seed_everything(0)
attacks = ["pgd:eps=4/255,steps=10"]
callbacks: list[pl.Callback] = [robustlab.RobustAccuracy(attacks, limit=256), robustlab.ExampleGallery(attacks)]
callbacks += [robustlab.FrozenFrontCheck(), robustlab.BestRobustCheckpoint()]
pl.Trainer(max_epochs=3, callbacks=callbacks, default_root_dir="runs/mine").fit(Mine(), DrawnSigns())
