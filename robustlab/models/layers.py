"""A network's modules and layers, in the order that data flow through them."""

from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import torch
from torch import fx, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from robustlab.runtime.errors import FOREIGN_FAULTS


class _Uses(TorchFunctionMode):
    """Lists a module whenever one of its own weights is used, since a forward pass may do that without calling it."""

    def __init__(self, network: nn.Module, called: list[nn.Module]) -> None:
        super().__init__()
        self.called = called
        self.owners = {id(w): module for module in network.modules() for w in module.parameters(recurse=False)}

    def note(self, values: Any) -> None:
        self.called += [self.owners[id(value)] for value in tree_leaves(values) if id(value) in self.owners]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):  # asking for a weight's dtype is no use of it
            self.note((args, kwargs))
        return result


class Listing(fx.Tracer):
    """Traces a network, and lists the modules that it calls or takes a weight from.

    Attributes:
        entries: For each call, the module and the number of nodes that came before it.
    """

    def __init__(self, uses: _Uses | None = None) -> None:
        super().__init__()
        self.uses, self.entries = uses, list[tuple[nn.Module, int]]()

    def call_module(self, module: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self.entries.append((module, len(self.graph.nodes)))
        if self.uses:
            self.uses.called.append(module)
        return super().call_module(module, forward, args, kwargs)

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: dict[str, Any]) -> Any:
        if self.uses and isinstance(attr_val, nn.Parameter):
            self.uses.note(attr_val)
        return super().getattr(attr, attr_val, parameter_proxy_cache)


def _calls(network: nn.Module) -> list[nn.Module]:
    """The modules that a forward pass calls: a real pass if the input's shape is known, and else a traced one."""
    called: list[nn.Module] = []
    shape = next((m.input_shape for m in (network, *network.children()) if hasattr(m, "input_shape")), None)
    with ExitStack() as stack, suppress(*FOREIGN_FAULTS), torch.no_grad():
        if shape is None:
            Listing(_Uses(network, called)).trace(network)
            return called
        for module in network.modules():
            stack.enter_context(module.register_forward_pre_hook(lambda module, _: called.append(module)))
            stack.callback(setattr, module, "training", module.training)
            module.training = False
        images = next(network.parameters()).new_zeros(2, *shape)  # type: ignore[misc]
        with _Uses(network, called):
            network(images)
        return called
    return []


def modules_of(network: nn.Module) -> dict[str, nn.Module]:
    """Every module by name, in the order that they are first used, and a container before what it holds.

    One that is never used follows the module registered before it. So do all, if the network cannot be run or traced.
    """
    first = {module: place for place, module in reversed(list(enumerate(_calls(network))))}
    places, place = {}, -1
    for name, module in network.named_modules():
        place = min((first[part] for part in module.modules() if part in first), default=place) if name else -1
        places[name] = place
    return dict(sorted(network.named_modules(), key=lambda item: places[item[0]]))


def is_layer(module: nn.Module) -> bool:
    """Whether it is a convolution or a linear layer, which are what the subnetwork study counts."""
    return isinstance(module, nn.Conv2d | nn.Linear)


def layers_of(network: nn.Module) -> dict[str, nn.Module]:
    """Every convolution and linear layer by name, from the input to the output."""
    return {name: module for name, module in modules_of(network).items() if is_layer(module)}
