"""Finds, among the tensors of a forward pass, the logits that a model computes before it disguises them."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from robustlab.attacks.probing.bridges import versions

MIXING = {"linear", "linear_dynamic", "matmul", "mm", "addmm", "einsum", "conv2d", "index_select"}
"""Operations after which a column may stand for another class, so that their result is a new candidate."""
HARMLESS = {
    *("add", "radd", "iadd", "mul", "rmul", "imul", "div", "truediv", "itruediv", "sub", "mean", "sum", "stack", "cat"),
    *("view", "reshape", "flatten", "squeeze", "unsqueeze", "contiguous", "clone", "to", "float", "as_tensor"),
    *("dropout", "log_softmax", "getitem", "get"),
}
"""Operations on logits that leave their gradients useful."""


class Heads:
    """A *head* is a differentiable tensor with a column for each class, made from tensors that are not heads' children.

    An ensemble has several. Where a layer maps one such tensor to another, as after a hidden layer that happens to be
    as wide, the later one is a head of the next *generation*.

    Attributes:
        found: The heads of each generation.
        disguised: The generations whose heads went through something that can spoil their gradients.
    """

    def __init__(self, count: int, classes: int) -> None:
        self.count, self.classes = count, classes
        self.found: dict[int, list[Tensor]] = {}
        self.disguised: set[int] = set()
        self._generations: dict[int, tuple[Tensor, int]] = {}  # holding the tensor keeps its id from being used again

    def note(self, name: str, args: Any, given: Sequence[Tensor], result: Tensor, smooth: Tensor | None) -> None:
        """Record one operation. `given` are its inputs that depend on the image, and `smooth` is `result`'s twin."""
        inherited = [self._generations[id(tensor)][1] for tensor in given if id(tensor) in self._generations]
        generation = max(inherited, default=-1)
        fits = result.ndim == 2 and result.shape[1] == self.classes and len(result) and not len(result) % self.count
        reorders = name == "getitem" and isinstance(args[1], tuple) and isinstance(args[1][-1], Tensor | list)
        is_scores = smooth is not None and (result.is_floating_point() or result.is_quantized)
        if fits and is_scores and (not inherited or name in MIXING or reorders):
            assert smooth is not None
            self.disguised.update(range(generation := generation + 1))
            self.found.setdefault(generation, []).append(smooth.clone())  # the model may change it in place
        elif inherited and (name not in HARMLESS or len(inherited) < len(given)):
            self.disguised.update(range(generation + 1))
        if generation >= 0:
            self._generations[id(result)] = result, generation

    def members(self, generation: int) -> Tensor | None:
        """That generation's heads, as head x image x class."""
        heads = self.found.get(generation)
        return torch.cat([versions(head.float(), self.count) for head in heads]) if heads else None
