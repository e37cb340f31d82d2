"""The bf16 search on a processor without bf16, to compare verdicts. It is slower than fp32."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from torch import Tensor
from torch.nn import functional as F

from robustlab.attacks.core import reduced


def _summed_in_fp32(layer: Callable[..., Tensor], inputs: Tensor, weight: Tensor, bias: Any, *rest: Any) -> Tensor:
    return layer(inputs.float(), weight.float(), bias if bias is None else bias.float(), *rest).to(inputs.dtype)


@contextmanager
def emulated_bf16() -> Iterator[None]:
    """As in the hardware, a layer reads and writes bf16 and sums in fp32, in both passes."""
    layers = {name: partial(_summed_in_fp32, getattr(F, name)) for name in ("conv2d", "linear")}
    with patch.multiple(reduced, has_bf16=lambda device: True, F=SimpleNamespace(pad=F.pad, **layers)):
        yield
