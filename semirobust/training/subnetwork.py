"""The LightningModule that trains the back behind a frozen front."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from torch import Tensor, nn

from robustlab.runtime.errors import require
from robustlab.training.adversary import Attacks
from robustlab.training.augment import Augment
from robustlab.training.classifier import Classifier
from robustlab.training.module import Decay, Optimizer
from robustlab.training.objectives import Objective, cross_entropy
from robustlab.training.perturbation import perturbed_loss
from semirobust.model.cut import Cut, cut_network, network_of
from semirobust.model.front_cache import FrontCache


class Subnetwork(Classifier):
    """Trains a network's back in place, while its front's weights and batch statistics stay the same bit for bit.

    Attacks still pass through the front. It logs what `robustlab.Classifier` does, and the network is `.model`.

    Args:
        network: A trained model: from `robustlab.load` or `semirobust.joined`, a `Classifier`, or any `nn.Module` from
            images in [0, 1] to logits.
        back: The number of convolutions and linear layers to train, counted from the output, or the name of the first
            module to train.
        objective: As for `robustlab.Classifier`, and so are all the other arguments.

    Example:
        >>> module = semirobust.Subnetwork(robustlab.load("runs/robust"), back=3, attack="pgd:eps=8/255,steps=2")
        >>> L.Trainer(max_epochs=3).fit(module, datamodule=data)
    """

    def __init__(
        self,
        network: nn.Module | Mapping[str, Any] | None,
        back: int | str,
        objective: Objective | None = None,
        attack: Attacks | None = None,
        *,
        ramp: float | None = None,
        smoothing: float = 0.0,
        gce: float = 0.0,
        trades_weight: float | None = None,
        noise: float | None = None,
        perturbation: float = 0.0,
        perturbation_from: float = 0.0,
        optimizer: Optimizer = "adamw",
        rate: float = 0.006,
        weight_decay: float = 0.05,
        decay: Decay = "cosine",
        drops: Sequence[float] = (),
        augment: Augment | Mapping[str, float] | None = None,
    ) -> None:
        require(not isinstance(network, str), "a front must be trained already; give robustlab.load(NAME), not a name")
        super().__init__(
            network,
            objective,
            attack,
            ramp=ramp,
            smoothing=smoothing,
            gce=gce,
            trades_weight=trades_weight,
            noise=noise,
            perturbation=perturbation,
            perturbation_from=perturbation_from,
            optimizer=optimizer,
            rate=rate,
            weight_decay=weight_decay,
            decay=decay,
            drops=drops,
            augment=augment,
        )
        self.save_hyperparameters({**self.hparams, "back": back})
        self.cache: FrontCache | None = None
        """With one, batches are the front's stored outputs rather than images."""
        self._front = set(cut_network(network_of(self.model), back).front)
        self.setup("fit")

    @property
    def cut(self) -> Cut:
        """The front's and the back's modules. They are looked up afresh, as synchronised batch norm replaces some."""
        modules = dict(network_of(self.model).named_modules())
        front = {name: modules.pop(name) for name in self._front}
        return Cut(front, modules)

    def setup(self, stage: str) -> None:
        if stage == "fit":
            self.cut.freeze()
            self.train()

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.cut.rest_front()
        return self

    def training_step(self, batch: Any, batch_idx: int) -> Tensor:
        if not self.cache:
            return super().training_step(batch, batch_idx)
        logits, smoothing = self.cache.logits, self.hparams["smoothing"]
        loss = perturbed_loss(
            self.model,
            lambda: cross_entropy(logits(batch[0]), batch[1], smoothing, self.gce),
            self.perturbation,
        )
        self.log("loss", loss, prog_bar=True)
        return loss
