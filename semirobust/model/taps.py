"""Reading a network's inner tensors."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial

from torch import Tensor, nn

from robustlab.models.model import Model


def tap(model: Model, images: Tensor, layers: Sequence[str], *, inputs: bool = False) -> list[Tensor]:
    """What each named layer returns, before any batch norm or activation; or with `inputs`, what it is given."""
    seen: dict[str, Tensor] = {}

    def keep(name: str, module: nn.Module, given: tuple[Tensor, ...], returned: Tensor) -> None:
        seen[name] = (given[0] if inputs else returned).clone()  # an in-place ReLU would overwrite it

    with ExitStack() as hooks:
        for name in layers:
            hooks.enter_context(model.network.get_submodule(name).register_forward_hook(partial(keep, name)))
        model(images)
    return [seen[name] for name in layers]
