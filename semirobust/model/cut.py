"""Cutting any network into a frozen front (f_a) and a trainable back (f_b)."""

from dataclasses import dataclass

from torch import fx, nn

from robustlab.models.layers import Listing, is_layer, modules_of
from robustlab.models.model import Model
from robustlab.models.outside import Outside
from robustlab.runtime.errors import FOREIGN_FAULTS, UserError, require, unknown


@dataclass(frozen=True)
class Cut:
    """Modules by name: those that a forward pass calls before the cut, and the rest. It may fall inside a block."""

    front: dict[str, nn.Module]
    back: dict[str, nn.Module]

    @property
    def layers(self) -> list[str]:
        """The back's convolutions and linear layers."""
        return [name for name, module in self.back.items() if is_layer(module)]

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
    """The back is the last `back` layers, or starts at the module of that name, with every module that runs later.

    So a batch norm stays with the convolution before it, and a shortcut's convolution counts as a layer.
    A name may start with `network.`, which tells a module called `9` from a back of 9 layers.
    """
    modules = list(modules_of(network).items())
    names, layers = [name for name, _ in modules], [name for name, module in modules if is_layer(module)]
    if isinstance(back, int):
        require(1 <= back <= len(layers), f"a back of {back} layers does not fit a network of {len(layers)}")
        back = layers[-back]
    if back not in names and (back := back.removeprefix("network.")) not in names:
        raise unknown("module", back, layers)
    cut = Cut(dict(modules[: names.index(back)]), dict(modules[names.index(back) :]))
    require(cut.layers, f"there is no layer to train from {back!r} onward")
    early = {weight for module in cut.front.values() for weight in module.parameters(recurse=False)}
    tied = [name for name, module in cut.back.items() if early.intersection(module.parameters(recurse=False))]
    require(not tied, f"{', '.join(tied)} shares its weights with the front; cut before both or after both")
    return cut


def block_edges(network: nn.Module) -> list[str]:
    """The name of each block's first module, from the output back. A block starts where only one tensor flows on.

    Example:
        >>> module = semirobust.Subnetwork(model, semirobust.block_edges(model)[1])
    """
    network, tracer = network_of(network), Listing()
    try:
        nodes = list(tracer.trace(network).nodes)
    except FOREIGN_FAULTS as error:
        raise UserError(f"torch.fx cannot trace this network ({error}); name its blocks instead") from None
    flowing: dict[fx.Node, int] = {}  # what depends on the images, with the place of its last use
    for place, node in enumerate(nodes):
        sources = [source for source in node.all_input_nodes if source in flowing]
        flowing |= dict.fromkeys([*sources, *[node] * bool(sources or not place)], place)
    places, names = {node: n for n, node in enumerate(nodes)}, {module: n for n, module in network.named_modules()}
    order = list(modules_of(network).values())
    edges: dict[int, str] = {}
    for module, place in tracer.entries:
        crossing = sum(places[node] < place <= last for node, last in flowing.items())
        if crossing == 1 and any(map(is_layer, module.modules())) and any(map(is_layer, order[: order.index(module)])):
            edges.setdefault(sum(map(is_layer, order[order.index(module) :])), f"network.{names[module]}")
    return [edges[depth] for depth in sorted(edges)]


def network_of(model: nn.Module) -> nn.Module:
    """The module that a cut's names refer to: the network inside a model that normalises its images, or else itself."""
    return model.network if isinstance(model, Model | Outside) else model


def take_back(network: nn.Module, source: nn.Module, back: int | str) -> None:
    """Give `network` the back of `source`, running statistics included."""
    cut = cut_network(network, back)
    network.load_state_dict({key: value for key, value in source.state_dict().items() if cut.owns(key)}, strict=False)
