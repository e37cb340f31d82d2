"""A model's *cores*: the modules inside it that lead from something like the image to something like the classes."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook

from robustlab.attacks.probing.bridges import shows

MOST_CALLS = 16
"""Of a core that is called many times in one pass, as in a vote over noise, only the last calls are attacked."""


@dataclass(frozen=True)
class Call:
    """One use of a core: the module, what it was given, and the uses of other cores inside it."""

    module: nn.Module
    given: Tensor
    inner: list["Call"]


def record_calls(
    model: Callable[[Tensor], Tensor], images: Tensor, classes: int, among: Collection[nn.Module] | None = None
) -> tuple[Tensor, list[Call]]:
    """Run the model untouched, and return its output and its outermost calls of cores, or only of those `among`."""
    stack: list[tuple[Tensor | None, list[Call]]] = [(None, [])]

    def before(module: nn.Module, args: tuple[Any, ...]) -> None:
        # An input that requires gradients belongs to the model's own search, as in a defence that purifies images.
        wanted = (among is None or module in among) and len(args) == 1 and shows(args[0], images)
        wanted = wanted and not (args[0].requires_grad and torch.is_grad_enabled())
        with torch.inference_mode(False):
            stack.append((args[0].detach().clone() if wanted else None, []))

    def after(module: nn.Module, args: tuple[Any, ...], output: Any) -> None:
        given, inner = stack.pop()
        if given is not None and isinstance(output, Tensor) and output.shape == (len(given), classes):
            inner = [Call(module, given, inner)]
        stack[-1][1].extend(inner)

    with ExitStack() as hooks, torch.no_grad():
        hooks.enter_context(register_module_forward_pre_hook(before))
        hooks.enter_context(register_module_forward_hook(after, always_call=True))
        output = model(images.detach())
    return output, stack[0][1][-MOST_CALLS:]


def find_cores(model: Callable[[Tensor], Tensor], images: Tensor, classes: int) -> list[set[nn.Module]]:
    """The cores at each depth, outermost first. Depths that are given just what the one above was are left out."""
    depths, above, calls = [], [images], record_calls(model, images, classes)[1]
    while calls:
        if not all(any(torch.equal(call.given, given) for given in above) for call in calls):
            depths.append({call.module for call in calls})
        above = [call.given for call in calls]
        deeper = any(call.inner for call in calls)
        calls = [inner for call in calls for inner in call.inner or [call]] if deeper else []
    return depths
