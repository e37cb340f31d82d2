"""The LightningModule that trains the back behind a frozen front."""

from typing import Self

from torch import Tensor
from torch.nn import functional as F

from robustlab.models.model import Model
from robustlab.training.classifier import Classifier, Training
from semirobust.model.cut import Cut, cut_network
from semirobust.model.front_cache import FrontCache


class Subnetwork(Classifier):
    """With a `cache`, batches are the front's stored outputs rather than images."""

    model: Model

    def __init__(self, model: Model, settings: Training, back: int | str, cache: FrontCache | None = None) -> None:
        super().__init__(model, settings)
        self.back, self.cache = back, cache
        self.cut.freeze()
        self.train()

    @property
    def cut(self) -> Cut:
        """Made afresh, because synchronised batch norm replaces modules."""
        return cut_network(self.model.network, self.back)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.cut.rest_front()
        return self

    def batch_loss(self, inputs: Tensor, labels: Tensor) -> Tensor:
        if self.cache:
            return F.cross_entropy(self.cache.logits(inputs), labels, label_smoothing=self.schedule.smoothing)
        return super().batch_loss(inputs, labels)
