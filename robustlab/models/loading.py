"""`robustlab.load`: any model that can be named."""

import re
from collections.abc import Sequence
from pathlib import Path

from torch import nn

from robustlab.models import checkpoint
from robustlab.models.checkpoint import Checkpoint
from robustlab.models.hubs import is_hub_name
from robustlab.models.outside import Architecture, from_file, from_name
from robustlab.runtime.errors import require


def is_ours(source: str | Path, given: Architecture) -> bool:
    """Whether `source` is to be opened as one of robustlab's own checkpoints."""
    return not (is_hub_name(source) or given.network or (given.trust and Path(source).is_file()))


def open_model(
    source: str | Path, given: Architecture, shape: Sequence[int] = (3, 32, 32), classes: int = 10
) -> Checkpoint:
    """`shape` and `classes` size a network that is built by name for weights from elsewhere."""
    if is_ours(source, given):
        opened = checkpoint.read(source)
        require(not given.given(), "--mean, --std, --width and --weights go with --network")
        return opened
    if is_hub_name(source):
        name = re.sub(r"[^\w.-]+", "-", str(source))
        return Checkpoint(from_name(str(source), given), {}, Path("runs", name, name))
    return Checkpoint(from_file(Path(source), given, shape, classes), {}, Path(source))


def load(
    source: str | Path,
    *,
    network: str | None = None,
    width: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    weights: str | None = None,
    trust: bool = False,
    shape: Sequence[int] = (3, 32, 32),
) -> nn.Module:
    """Open a model, in eval mode. It takes float NCHW images in [0, 1], and normalises them itself.

    A hub's model has `class_names`, and `preprocessing`: its own resize and crop, to use as a data set's `transform`.

    Args:
        source: A run folder; one of our checkpoints, or one that a Trainer saved from one of our modules; a name such
            as `timm:resnet18.a1_in1k`, `hf:ORG/NAME`, `torchvision:NAME` or `robustbench:NAME`; or another file.
        network: The architecture of the weights in another file: a registered one, one such as `wrn-28-10`, or a hub's.
        width: That network's width, if not its usual one.
        mean: What the network expects subtracted from images in [0, 1]; `[0]` if nothing.
        std: What it expects divided out; `[1]` if nothing.
        weights: Which of several sets of weights in the file to take, such as `ema`.
        trust: Open a TorchScript or torch.export file, or a pickle of Python objects. That can run its author's code.
        shape: An image's (channels, height, width), for the architectures that depend on it.

    Example:
        >>> model = robustlab.load("runs/signs")
        >>> model = robustlab.load("theirs.pt", network="wrn-28-10", mean=[0], std=[1])
    """
    return open_model(source, Architecture(network, width, mean, std, weights, trust), shape).model
