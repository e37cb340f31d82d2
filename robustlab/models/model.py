"""A named network together with its normalisation and class names."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from robustlab.models.contrast import normalise_contrast
from robustlab.models.hubs import from_hub, is_hub_name
from robustlab.models.networks import preactivation
from robustlab.runtime import registry
from robustlab.runtime.errors import UserError, require


def build_network(name: str, classes: int, channels: int, size: int, width: int | None = None) -> nn.Module:
    """An untrained network for square images: a registered architecture, one such as `wrn-28-10`, or a hub's."""
    if is_hub_name(name):
        require(channels == 3 and width is None, f"{name} takes RGB images, and has no width to set")
        return from_hub(name, pretrained=False, classes=classes).network
    options = {} if width is None else {"width": width}
    return _builder(name)(classes=classes, channels=channels, size=size, **options)


def _builder(name: str) -> Callable[..., nn.Module]:
    family = None if name in registry.names("networks") else preactivation.by_name(name)
    return family or registry.resolve("networks", name)


def check_shape(images: Tensor, shape: Sequence[int]) -> None:
    """Refuse a batch whose images do not have `shape`."""
    if tuple(images.shape[1:]) != tuple(shape):
        raise UserError(f"the model takes batches of {tuple(shape)} images, not {tuple(images.shape)}")


class Model(nn.Module):
    """Takes images in [0, 1] and normalises them itself, so that an attack's eps is always in pixel units.

    With `contrast`, each image is normalised by its own mean and deviation in place of `mean` and `std`.
    """

    kind = "classifier"
    mean: Tensor
    std: Tensor

    def __init__(
        self,
        network: str,
        class_names: Sequence[str],
        shape: Sequence[int] = (3, 32, 32),
        width: int | None = None,
        mean: Sequence[float] = (0.5,),
        std: Sequence[float] = (1.0,),
        contrast: bool = False,
    ) -> None:
        super().__init__()
        self.class_names, self.shape, self.contrast = list(class_names), list(shape), contrast
        require({len(mean), len(std)} <= {1, shape[0]}, f"mean and std need 1 value, or {shape[0]}")
        require(min(std) > 0, "std must be positive")
        self.config: dict[str, Any] = {"network": network, "class_names": self.class_names, "shape": self.shape}
        self.config |= {"width": width, "mean": list(mean), "std": list(std), "contrast": contrast}
        self.network = build_network(network, len(class_names), shape[0], shape[1], width)
        self.network.input_shape = tuple(shape)  # type: ignore[assignment]  # lets `layers_of` follow a forward pass
        for name, values in ("mean", mean), ("std", std):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32).view(-1, 1, 1), persistent=False)

    @staticmethod
    def check_name(network: str) -> None:
        """Refuse an architecture that is not known."""
        if not is_hub_name(network):
            _builder(network)

    @classmethod
    def named(
        cls,
        network: str,
        class_names: Sequence[str],
        shape: Sequence[int],
        width: int | None = None,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        contrast: bool = False,
    ) -> "Model":
        """A model to start training from. A hub's has its pretrained weights, and by default their normalisation."""
        if not is_hub_name(network):
            return cls(network, class_names, shape, width, mean or (0.5,), std or (1.0,), contrast)
        published = from_hub(network, classes=len(class_names))
        model = cls(network, class_names, shape, width, mean or published.mean, std or published.std, contrast)
        model.network.load_state_dict(published.network.state_dict())
        return model.train()

    def forward(self, images: Tensor) -> Tensor:
        check_shape(images, self.shape)
        return self.network(self.normalise(images))

    def normalise(self, images: Tensor) -> Tensor:
        """What the network is given for images in [0, 1]."""
        return normalise_contrast(images) if self.contrast else (images - self.mean) / self.std
