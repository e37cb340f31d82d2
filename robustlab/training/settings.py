"""A recipe's settings for one stage, and the LightningModule arguments that they stand for."""

from dataclasses import dataclass, field
from typing import Any, Literal

from robustlab.data.split import Data
from robustlab.models.layers import layers_of
from robustlab.models.model import Model
from robustlab.models.weights import load_start
from robustlab.runtime.errors import require
from robustlab.training.adversary import Adversary, specs_of
from robustlab.training.augment import Augment
from robustlab.training.module import Decay, Optimizer
from robustlab.training.objectives import FAST_NOISE, OWN_ATTACKS, Objective, attack_for, check_gce, occlusion_spec


@dataclass
class Schedule:
    """How long and how fast a stage trains.

    Args:
        epochs: Passes over the training images. With 0, the starting weights are kept.
        steps: Train for this many batches, in place of `epochs`.
        batch_size: The total over all devices.
        optimizer: SGD has momentum 0.9. Muon takes the hidden layers, and leaves the rest to AdamW.
        rate: The highest learning rate.
        weight_decay: As the optimizer defines it.
        decay: `cosine` warms up for a fifth of the steps and then falls to zero. `tenfold` falls at `drops`.
        drops: Shares of the training, such as [0.3, 0.6], or epochs, such as [100, 105].
        balance: From 0, which takes each image once an epoch, to 1, which draws every class equally often.
        average: Validate and keep a moving average of the weights with this decay, such as 0.995; 0 for none.
        perturbation: Adversarial weight perturbation of this relative size, such as 0.005; 0 for none.
        perturbation_from: The share of training after which that begins.
        extra: Further training images: an .npz file with `image` and `label`, or a data set such as drawn-signs.
        extra_share: Their share of each batch.
        keep: The `last` epoch, or the `best` by robust validation accuracy. Without an attack it is the last.
        validation: The SPEC that picks the best epoch; by default 10-step PGD at the training attack's eps.
    """

    epochs: int = 10
    steps: int | None = None
    batch_size: int = 128
    optimizer: Optimizer = "adamw"
    rate: float = 0.006
    weight_decay: float = 0.05
    decay: Decay = "cosine"
    drops: list[float] = field(default_factory=list)
    balance: float = 0
    augment: Augment = field(default_factory=lambda: Augment(warp=0, light=0))
    average: float = 0
    perturbation: float = 0
    perturbation_from: float = 0
    extra: str | None = None
    extra_share: float = 0.5
    keep: Literal["best", "last"] = "best"
    validation: str | None = None

    def __post_init__(self) -> None:
        require(self.epochs >= 0 and (self.steps is None or self.steps >= 1), "epochs and steps must be at least 1")
        require(self.batch_size >= 2, "batch_size must be at least 2")
        require(self.rate > 0 and self.weight_decay >= 0, "rate must be positive, and weight_decay not negative")
        require(0 <= self.balance <= 1, "balance must be between 0 and 1")
        for name in "average", "perturbation", "perturbation_from", "extra_share":
            require(0 <= getattr(self, name) < 1, f"{name} must be at least 0 and below 1")
        if self.validation:
            specs_of(self.validation)
        require(min(self.drops, default=0) >= 0, "drops cannot be negative")
        if max(self.drops, default=0) > 1:
            require(self.decay == "tenfold", "drops take effect only with 'decay: tenfold'")
            whole = not self.steps and all(1 <= drop < self.epochs and drop == int(drop) for drop in self.drops)
            require(whole, f"drops must all be shares of the training, or all be epochs below {self.epochs}")

    def optimisation(self) -> dict[str, Any]:
        """The arguments that every one of our LightningModules takes."""
        length = self.epochs if max(self.drops, default=0) > 1 else 1
        drops = [drop / length for drop in self.drops if self.decay == "tenfold"]
        names = "optimizer", "rate", "weight_decay", "decay", "augment", "perturbation", "perturbation_from"
        return {name: getattr(self, name) for name in names} | {"drops": drops}


@dataclass
class Training(Schedule):
    """A classifier's training.

    Args:
        objective: plain; pgd (Madry et al.); trades (Zhang et al.); mart (Wang et al.); doa, on occlusions (Wu et al.);
            fast, a single noisy step (de Jorge et al.) that falls back on PGD when it begins to collapse; gaussian,
            for certify-smoothing; or cutout, for certify-patch.
        attack: Any SPEC to train on, or a list that shares each batch, in place of the adversary's PGD.
        smoothing: Label smoothing.
        gce: The exponent of generalised cross-entropy, such as 0.7; 0 for the usual loss.
        trades_weight: The weight of the robustness term in TRADES and MART.
        noise: For fast, the noise that its step starts from, as a multiple of eps.
        occlusion: The side of DOA's square, in pixels.
    """

    objective: Objective = "plain"
    adversary: Adversary = field(default_factory=Adversary)
    attack: str | list[str] | None = None
    smoothing: float = 0.0
    gce: float = 0.0
    trades_weight: float = 6.0
    noise: float = FAST_NOISE
    occlusion: int = 7

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 <= self.smoothing < 1 and self.occlusion >= 1, "smoothing must be below 1, and occlusion at least 1")
        attack_for(self.objective, self.arguments().get("attack", self.attack))
        check_gce(self.gce, self.objective)

    def arguments(self) -> dict[str, Any]:
        """For `Classifier`, after its network."""
        arguments = self.optimisation() | {"objective": self.objective, "smoothing": self.smoothing, "gce": self.gce}
        if self.objective != "plain":
            usual = (OWN_ATTACKS | {"doa": occlusion_spec(self.occlusion)}).get(self.objective, self.adversary.spec())
            arguments |= {"attack": self.attack or usual, "ramp": self.adversary.ramp}
        arguments["noise"] = self.noise if self.objective == "fast" else None
        return arguments | {"trades_weight": self.trades_weight if self.objective in ("trades", "mart") else None}


@dataclass
class ClassifierSettings(Training):
    """A classifier and its training.

    Args:
        network: compact, compact-resnet, gtsrb-cnn, alexnet, vgg16, resnet18, resnet20, resnet50, wide-resnet, lenet,
            one such as wrn-28-10 or preact-resnet18, a pretrained one such as timm:resnet18.a1_in1k, or your own.
        width: Channels in its first layer, if not the architecture's usual number.
        mean: Subtracted inside the model; one value, or one for each channel.
        std: Divided out inside the model. If both are left as they are, a pretrained network brings its own.
        contrast: Normalise each image by its own mean and deviation instead.
        start_from: The first weights: a run, a checkpoint, a bare state dict, or `torchvision` for ImageNet's.
        last_layer_only: Train nothing else.
    """

    network: str = "compact"
    width: int | None = None
    mean: list[float] = field(default_factory=lambda: [0.5])
    std: list[float] = field(default_factory=lambda: [1.0])
    contrast: bool = False
    start_from: str | None = None
    last_layer_only: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        Model.check_name(self.network)
        require(self.width is None or self.width >= 2, "width must be at least 2")
        require(self.epochs or self.steps or self.start_from, "epochs must be at least 1, unless start_from is given")

    def build(self, data: Data) -> Model:
        """The model, sized for `data`, with its first weights."""
        shape = data.train.images.shape[1:]
        usual = (self.mean, self.std) == ([0.5], [1.0])
        mean, std = (None, None) if usual else (self.mean, self.std)
        model = Model.named(self.network, data.class_names, shape, self.width, mean, std, self.contrast)
        if self.start_from:
            load_start(model, self.start_from)
        if self.last_layer_only:
            layers_of(model.requires_grad_(False)).popitem()[1].requires_grad_(True)
        return model
