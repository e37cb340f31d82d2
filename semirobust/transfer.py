"""A robust front on new data: the front of a trained model, frozen, and a back that learns other classes."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torch import nn

from robustlab.callbacks.frozen_front import FrozenFrontCheck
from robustlab.callbacks.robust_accuracy import RobustAccuracy
from robustlab.data.split import Data
from robustlab.models import checkpoint
from robustlab.models.hubs import is_hub_name
from robustlab.models.model import Model
from robustlab.models.weights import is_our_model, load_pretrained, start_file
from robustlab.runs.run import Run
from robustlab.runs.study import Study
from robustlab.runtime.errors import UserError, require
from robustlab.training.module import model_in
from robustlab.training.settings import ClassifierSettings
from semirobust.model.cut import cut_network
from semirobust.training.subnetwork import Subnetwork


def with_classes(model: nn.Module, class_names: Sequence[str]) -> Model:
    """A copy of a trained model for other classes. Only its last layer is new, and only if their number differs.

    Args:
        model: A `robustlab.Classifier` with a named network, or what `robustlab.load` made of one.
        class_names: The new classes.

    Example:
        >>> model = semirobust.with_classes(robustlab.load("runs/cifar10"), data.class_names)
        >>> L.Trainer(max_epochs=5).fit(semirobust.Subnetwork(model, 3, attack="pgd:eps=8/255"), datamodule=data)
    """
    if not isinstance(source := model_in(model), Model):
        raise UserError(
            "a front must come from one named network; for other weights, use the semirobust/transfer recipe"
        )
    new = Model(class_names=class_names, **{key: value for key, value in source.config.items() if key != "class_names"})
    load_pretrained(new.network, copy.copy(source.network.state_dict()), Path("the front"))
    return new


@dataclass
class TransferStudy(Study):
    """A back for new classes, trained behind a frozen front.

    Args:
        front: One of our runs or checkpoints, or a hub's model; or a file of weights, which `main.network`, `main.mean`
            and `main.std` then describe.
        back: The number of layers to train, or the name of the first module to train.
    """

    front: str | None = None
    back: int | str = 3
    main: ClassifierSettings = field(default_factory=lambda: ClassifierSettings(objective="pgd"))

    def classifier(self) -> ClassifierSettings:
        if not (source := self._ours()):
            return replace(self.main, network=self.front) if self.front and is_hub_name(self.front) else self.main
        return replace(
            self.main, **{key: source.config[key] for key in ("network", "width", "mean", "std", "contrast")}
        )

    def check(self, data: Data) -> None:
        require(self.front, "name the trained model whose front is kept with --front")
        require(not (self.main.start_from or self.main.last_layer_only), "use --front and --back to say what is kept")
        cut_network(self._build(data).network, self.back)

    def sources(self) -> dict[str, Path]:
        file = {"front": start_file(self.front)[0]} if self.front and not is_hub_name(self.front) else {}
        return super().sources() | file

    def train(self, run: Run, data: Data) -> nn.Module:
        run.begin("main")
        module = Subnetwork(self._build(data), self.back, **self.main.arguments())
        frozen = any(not weight.requires_grad for weight in module.parameters())
        run.fit(
            "main", module, self.main, lambda: data.train, data.val, RobustAccuracy(), *[FrozenFrontCheck()] * frozen
        )
        return module.model

    def _ours(self) -> Model | None:
        if (
            not self.front
            or is_hub_name(self.front)
            or not is_our_model(checkpoint.read_file(start_file(self.front)[0]))
        ):
            return None
        return getattr(model := checkpoint.read(self.front).model, "main", model)

    def _build(self, data: Data) -> Model:
        if not (source := self._ours()):
            return replace(self.classifier(), start_from=None if is_hub_name(str(self.front)) else self.front).build(
                data
            )
        shape = list(data.train.images.shape[1:])
        require(source.shape == shape, f"{self.front} takes images of shape {source.shape}, not {shape}")
        return with_classes(source, data.class_names)
