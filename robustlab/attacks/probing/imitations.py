"""Differentiable imitations of torch operations that have no gradient, or a useless one."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from robustlab.runtime.errors import FOREIGN_FAULTS

ROUNDINGS = {"round", "floor", "ceil", "trunc", "fix", "floor_divide", "floordiv", "heaviside"}
SIGNS = {"sign", "sgn"}
COMPARISONS = {"gt": 1, "ge": 1, "greater": 1, "greater_equal": 1, "lt": -1, "le": -1, "less": -1, "less_equal": -1}
SATURATING = {"sigmoid", "tanh", "hardsigmoid", "hardtanh", "erf"}
FLAT_BEYOND, LEAK = 8, 0.01
"""Those functions have next to no slope beyond 8, so on the way back they are given a little everywhere."""


def _soft_step(lead: Tensor) -> Tensor:
    return (4 * lead / lead.detach().square().mean().sqrt().clamp_min(1e-12)).sigmoid()


def _float_layer(name: str, given: Tensor, other: Any) -> Tensor | None:
    """A quantised layer with its weights as floats. `other` is the packed weights, or a second operand."""
    if name.startswith("linear"):
        weight, bias = other.unpack()
        result = F.linear(given, weight.dequantize(), bias)
    elif name.startswith("conv2d"):
        weight, bias = other.unpack()
        result = F.conv2d(
            given, weight.dequantize(), bias, other.stride(), other.padding(), other.dilation(), other.groups()
        )
    elif name.startswith(("add", "mul")):
        result = given + other if name.startswith("add") else given * other
    else:
        return None
    return result.relu() if "relu" in name else result


def imitate(name: str, operation: Callable[..., Any], args: Any, kwargs: Any, result: Tensor) -> Tensor | None:
    """A differentiable tensor that moves as `result` does, if there is one.

    `args` and `kwargs` are the operation's, with a float tensor that has gradients in place of each one that depends
    on the image. The last resort is the straight-through estimator, which takes the operation for the identity.
    """
    if str(getattr(operation, "_qualified_op_name", "")).startswith("quantized::") and len(args) > 1:
        smooth = _float_layer(name, *args[:2])
    elif name in COMPARISONS and len(args) == 2:
        smooth = _soft_step(COMPARISONS[name] * (args[0] - args[1]))
    elif name in SIGNS:
        smooth = 2 * _soft_step(args[0])
    elif name == "one_hot":
        smooth = -(args[0][..., None] - torch.arange(result.shape[-1], device=result.device)).abs().clamp_max(1.5) / 2
    elif name in ROUNDINGS or name.startswith(("quantize", "dequantize")) or kwargs.get("rounding_mode"):
        smooth = None
    else:
        try:
            smooth = operation(*args, **kwargs)
        except FOREIGN_FAULTS:
            smooth = None
    options = [smooth, *args]
    return next((t for t in options if isinstance(t, Tensor) and t.requires_grad and t.shape == result.shape), None)
