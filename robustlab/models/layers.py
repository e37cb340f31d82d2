"""What counts as a layer."""

from torch import nn


def layers_of(model: nn.Module) -> dict[str, nn.Module]:
    """Every convolution and linear layer by name, in the order that they were registered."""
    return {name: module for name, module in model.named_modules() if isinstance(module, nn.Conv2d | nn.Linear)}
