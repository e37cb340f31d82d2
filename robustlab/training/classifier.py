"""The LightningModule for a classifier, whatever its training objective."""

from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor, nn

from robustlab.attacks.core.guard import frozen
from robustlab.data.split import unpack
from robustlab.models import checkpoint
from robustlab.models.model import Model
from robustlab.runtime.errors import UserError, require
from robustlab.runtime.ranks import gather
from robustlab.training.adversary import Attacks, specs_of, training_images
from robustlab.training.augment import Augment
from robustlab.training.module import Decay, Optimizer, TrainingModule, model_in
from robustlab.training.objectives import BatchLoss, Objective, attack_for, check_gce, single_step

GUARD_EVERY, GUARD_GAP, GUARD_STEPS = 20, 0.15, 100
"""Every 20 steps `fast` tries PGD too. If that fools 15 points more of the batch, it trains on PGD for 100 steps."""


class Classifier(TrainingModule):
    """An image classifier, trained plainly or adversarially in any Lightning Trainer.

    The Trainer sets the length of training, and the data set the batch size. Batches are (images in [0, 1], labels).
    It logs `loss`, `val/accuracy`, `val/loss`, `test/accuracy` and `test/loss`. The trained network is `.model`.

    Args:
        network: A registered architecture such as `compact` or `resnet18`, a pretrained one such as
            `timm:resnet18.a1_in1k`, or any `nn.Module` from images in [0, 1] to logits. A named network is sized from
            the data. To reload a module of your own, give it to `load_from_checkpoint` as `network=` again.
        objective: Such as `plain`, `pgd`, `trades` or `fast`, as in `adversarial_loss`. Here `fast` also falls back on
            its attack for a while when single steps stop working. By default `pgd` if there is an attack, else `plain`.
        attack: Any SPEC, or a list of SPECs that share each batch. By default 10-step PGD at 8/255.
        ramp: The share of training over which the attack's eps rises from zero; 0.2 by default.
        smoothing: Label smoothing.
        gce: The exponent of generalised cross-entropy, such as 0.7, which gives up on images that the model cannot
            learn. It rises from 0, which is the usual loss, over the first half of training.
        trades_weight: The weight of the divergence in TRADES and MART; 6 by default.
        noise: For `fast`, the noise that its step starts from, as a multiple of eps; 2 by default.
        perturbation: Adversarial weight perturbation of this relative size, such as 0.005.
        perturbation_from: The share of training after which that begins.
        optimizer: `adamw`, `sgd` with momentum 0.9, or `muon` for the hidden layers and AdamW for the rest.
        rate: The highest learning rate.
        weight_decay: As the optimizer defines it.
        decay: `cosine` warms up for a fifth of the steps and then falls to zero. `tenfold` falls at `drops`.
        drops: Shares of the training, such as [0.5, 0.75].
        augment: Random changes to the training images; none by default.
        class_names: For a named network, in place of the data's.
        shape: For a named network, an image's (channels, height, width), in place of the data's.
        width: For a named network, the channels in its first layer.
        mean: For a named network, subtracted inside it; one value, or one for each channel.
        std: For a named network, divided out inside it.
        contrast: For a named network, normalise each image by its own mean and deviation instead.

    Example:
        >>> module = robustlab.Classifier("compact", objective="pgd", attack="pgd:eps=8/255,steps=2")
        >>> L.Trainer(max_epochs=10).fit(module, datamodule=datamodules.GTSRB(root, batch_size=256))
    """

    def __init__(
        self,
        network: str | nn.Module | Mapping[str, Any] | None = "compact",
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
        class_names: Sequence[str] | None = None,
        shape: Sequence[int] | None = None,
        width: int | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        contrast: bool = False,
    ) -> None:
        if network is None:
            raise UserError("this checkpoint holds a network of your own; give it as load_from_checkpoint(network=...)")
        objective = objective or ("plain" if attack is None else "pgd")
        attack = attack_for(objective, attack, trades_weight)
        require(ramp is None or (attack and 0 <= ramp <= 1), "ramp must be from 0 to 1, and needs an attack")
        require(0 <= smoothing < 1, "smoothing must be at least 0 and below 1")
        require(noise is None or (objective == "fast" and noise >= 0), "noise is for the fast objective, and from 0")
        check_gce(gce, objective)
        sizes = {"class_names": class_names, "shape": shape, "mean": mean, "std": std}
        own: dict[str, Any] = {name: None if value is None else list(value) for name, value in sizes.items()}
        own |= {"width": width, "contrast": contrast}
        model = None if isinstance(network, str) else model_in(network)
        given = [name for name, value in own.items() if value]
        require(
            model is None or not given, f"{' and '.join(given)} can be set only for a network that is given by name"
        )
        own |= {"network": network if model is None else checkpoint.describe(model), "objective": objective}
        own |= {"attack": attack if attack is None or isinstance(attack, str) else list(attack), "ramp": ramp}
        own |= {"smoothing": smoothing, "gce": gce, "trades_weight": trades_weight, "noise": noise}
        own |= {"perturbation": perturbation, "perturbation_from": perturbation_from}
        super().__init__(own, optimizer, rate, weight_decay, decay, drops, augment)
        self.guarded_until = 0
        if model is not None:
            self.model = model
        elif class_names and shape:
            self._build(class_names, shape)
        else:
            Model.check_name(str(network))

    def setup(self, stage: str) -> None:
        if not hasattr(self, "model"):
            self._build(*self._sizes_from_data(stage))
        super().setup(stage)

    def forward(self, images: Tensor) -> Tensor:
        """Logits for NCHW images in [0, 1]."""
        require(
            hasattr(self, "model"), "a named network is built by Trainer.fit, or at once from class_names and shape"
        )
        return self.model(images)

    def loss(self, images: Tensor, labels: Tensor) -> Tensor:
        plan = self.hparams
        guarded = plan["objective"] == "fast" and self._is_guarded(images, labels)
        objective: Objective = "pgd" if guarded else plan["objective"]
        options = plan["smoothing"], plan["trades_weight"], self.strength if plan["attack"] else 1
        loss = BatchLoss(plan["attack"], objective, *options, self.perturbation, plan["noise"], self.gce)
        return loss(self.model, images, labels)

    @property
    def gce(self) -> float:
        """The exponent of generalised cross-entropy at this step."""
        return self.hparams["gce"] and self.hparams["gce"] * min(2 * self.progress, 1)

    def get_extra_state(self) -> int:
        return self.guarded_until

    def set_extra_state(self, state: int) -> None:
        self.guarded_until = state

    def _is_guarded(self, images: Tensor, labels: Tensor) -> bool:
        """Whether single-step training has lately shown the first sign of catastrophic overfitting."""
        if self.global_step < self.guarded_until:
            return True
        if self.global_step % GUARD_EVERY == GUARD_EVERY - 1:
            attack = self.hparams["attack"]
            with frozen(self.model):
                one = single_step(self.model, images, labels, specs_of(attack)[0].options["eps"] * self.strength, 0)
                both = one, training_images(self.model, images, labels, attack, self.strength)
                single, iterated = ((self.model(attacked).argmax(1) == labels).float().mean() for attacked in both)
            if self.trainer.strategy.reduce(single - iterated) > GUARD_GAP:
                self.guarded_until = self.global_step + GUARD_STEPS
        return False

    def _build(self, class_names: Sequence[str], shape: Sequence[int]) -> None:
        plan = self.hparams
        self.model = Model.named(
            plan["network"], class_names, shape, *(plan[k] for k in ("width", "mean", "std", "contrast"))
        )
        # From now on the description rebuilds it, whatever data it meets.
        plan.update(dict.fromkeys(["class_names", "shape", "width", "mean", "std"]), contrast=False)
        plan["network"] = checkpoint.describe(self.model)

    def _sizes_from_data(self, stage: str) -> tuple[Sequence[str], Sequence[int]]:
        data = getattr(self.trainer, "datamodule", None)
        names = self.hparams["class_names"] or getattr(data, "class_names", None)
        shape = self.hparams["shape"] or getattr(data, "shape", None)
        if not (names and shape):
            require(stage == "fit", "an untrained network needs class_names and shape, or a DataModule that has them")
            self.trainer.fit_loop.setup_data()
            loader = self.trainer.train_dataloader
            assert loader is not None
            shape = shape or unpack(next(iter(loader)))[0].shape[1:]
            names = names or getattr(getattr(loader, "dataset", None), "classes", None)
            if not names:
                highest = max(int(unpack(batch)[1].max()) for batch in loader)
                names = [str(label) for label in range(max(gather(highest)) + 1)]
        return [str(name) for name in names], [int(extent) for extent in shape]
