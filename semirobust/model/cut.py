"""Cutting any network into a frozen front (f_a) and a trainable back (f_b)."""

from dataclasses import dataclass

from torch import nn

from robustlab.models.layers import layers_of
from robustlab.runtime.errors import require, unknown


@dataclass(frozen=True)
class Cut:
    """Modules by name. The cut is by registration order, not by data flow, so it may fall inside a residual block."""

    front: dict[str, nn.Module]
    back: dict[str, nn.Module]

    @property
    def layers(self) -> list[str]:
        """The back's convolutions and linear layers."""
        return [name for name, module in self.back.items() if isinstance(module, nn.Conv2d | nn.Linear)]

    def owns(self, key: str) -> bool:
        """Whether an entry of the network's state dict belongs to the back."""
        return key.rpartition(".")[0] in self.back

    def freeze(self) -> None:
        """Only the back learns. Gradients still flow through the front to the images."""
        for learns, modules in (False, self.front), (True, self.back):
            for module in modules.values():
                for weight in module.parameters(recurse=False):
                    weight.requires_grad_(learns)
        self.rest_front()

    def rest_front(self) -> None:
        """Keep the front's batch norms and dropout in eval mode. Call it after every `train()`."""
        for module in self.front.values():
            module.training = False


def cut_network(network: nn.Module, back: int | str) -> Cut:
    """The back is the last `back` layers, or starts at the module of that name, with every module registered later.

    So a batch norm stays with the convolution before it, and a shortcut's convolution counts as a layer.
    A name may start with `network.`, which tells a module called `9` from a back of 9 layers.
    """
    modules, layers = list(network.named_modules()), list(layers_of(network))
    names = [name for name, _ in modules]
    if isinstance(back, int):
        require(1 <= back <= len(layers), f"a back of {back} layers does not fit a network of {len(layers)}")
        back = layers[-back]
    if back not in names and (back := back.removeprefix("network.")) not in names:
        raise unknown("module", back, layers)
    cut = Cut(dict(modules[: names.index(back)]), dict(modules[names.index(back) :]))
    require(cut.layers, f"there is no layer to train from {back!r} onward")
    return cut


def take_back(network: nn.Module, source: nn.Module, back: int | str) -> None:
    """Give `network` the back of `source`, running statistics included."""
    cut = cut_network(network, back)
    network.load_state_dict({key: value for key, value in source.state_dict().items() if cut.owns(key)}, strict=False)
