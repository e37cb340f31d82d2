"""Pre-activation ResNets (He et al., 2016) and WideResNets (Zagoruyko and Komodakis, 2016) of any size.

Their weights have the names that RobustBench's checkpoints use. The `dm-` forms are those of Gowal et al. (2020), which
pad a strided convolution on one side only, as TensorFlow does.
"""

import re
from collections import OrderedDict
from collections.abc import Callable
from functools import partial

from torch import Tensor, nn
from torch.nn import functional as F

from robustlab.runtime.errors import require, unknown

ACTIVATIONS = {
    "relu": nn.ReLU,
    "silu": nn.SiLU,
    "swish": nn.SiLU,
    "gelu": nn.GELU,
    "elu": nn.ELU,
    "softplus": nn.Softplus,
}
NAME = re.compile(r"(dm-)?(?:wrn-(\d{1,3})-(\d{1,2})|preact-resnet-?(\d{1,4}))((?:-[a-z]+)*)")
GROUPS = {34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3), 152: (3, 8, 36, 3)}


class _OneSided(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(F.pad(maps, (0, 1, 0, 1)))


def _convolution(inputs: int, outputs: int, kernel: int, stride: int = 1, one_sided: bool = False) -> nn.Conv2d:
    if one_sided and kernel == 3 and stride == 2:
        return _OneSided(inputs, outputs, kernel, stride, bias=False)
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)


class _Block(nn.Module):
    """Rounds of batch norm, activation and convolution, added to a shortcut. `names` are those of each round's two
    modules and then the shortcut's. A shortcut with weights reads the activated input, unless it is `raw`."""

    def __init__(
        self, names: list[str], rounds: list[nn.Conv2d], shortcut: nn.Module | None, activation: nn.Module, raw: bool
    ) -> None:
        super().__init__()
        self.activation, self.raw, self.rounds = activation, raw, [names[2 * n : 2 * n + 2] for n in range(len(rounds))]
        for (norm, name), convolution in zip(self.rounds, rounds, strict=True):
            self.add_module(norm, nn.BatchNorm2d(convolution.in_channels))
            self.add_module(name, convolution)
        self.skip = names[-1] if shortcut else None
        if shortcut:
            self.add_module(names[-1], shortcut)

    def forward(self, maps: Tensor) -> Tensor:
        result, activated = maps, []
        for norm, convolution in self.rounds:
            activated.append(self.activation(getattr(self, norm)(result)))
            result = getattr(self, convolution)(activated[-1])
        return result + (getattr(self, self.skip)(maps if self.raw else activated[0]) if self.skip else maps)


def _named(**modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))


def _head(norm: str | None, linear: str, inputs: int, classes: int, activation: nn.Module) -> dict[str, nn.Module]:
    first = {norm: nn.BatchNorm2d(inputs), "activation": activation} if norm else {}
    return first | {"pool": nn.AdaptiveAvgPool2d(1), "flatten": nn.Flatten(), linear: nn.Linear(inputs, classes)}


def _wide(depth: int, factor: int, dm: bool, activation: nn.Module, classes: int, channels: int) -> nn.Module:
    require(depth >= 10 and depth % 6 == 4 and factor, "a WideResNet's depth is 10, 16, 22, 28, ..., as in wrn-28-10")
    names = ("batchnorm_0 conv_0 batchnorm_1 conv_1 shortcut" if dm else "bn1 conv1 bn2 conv2 convShortcut").split()
    inputs, groups = 16, []
    for group in range(3):
        blocks, outputs = [], 16 * factor << group
        for stride in [2 if group else 1] + [1] * ((depth - 4) // 6 - 1):
            rounds = [_convolution(inputs, outputs, 3, stride, dm), _convolution(outputs, outputs, 3)]
            shortcut = _convolution(inputs, outputs, 1, stride) if inputs != outputs else None
            blocks.append(_Block(names, rounds, shortcut, activation, raw=False))
            inputs = outputs
        groups.append(_named(**{"block" if dm else "layer": nn.Sequential(*blocks)}))
    stem = _convolution(channels, 16, 3)
    if dm:
        return _named(
            init_conv=stem, layer=nn.Sequential(*groups), **_head("batchnorm", "logits", inputs, classes, activation)
        )
    body = {f"block{number}": group for number, group in enumerate(groups, 1)}
    return _named(conv1=stem, **body, **_head("bn1", "fc", inputs, classes, activation))


def _preact(
    depth: int, width: int, dm: bool, options: set[str], activation: nn.Module, classes: int, channels: int
) -> nn.Module:
    require(
        depth in GROUPS or (depth >= 10 and depth % 8 == 2), "a PreActResNet's depth is 10, 18, 26, 34, 50, 101 or 152"
    )
    bottleneck, inputs, body = depth in GROUPS and depth >= 50, width, {}
    names = "batchnorm_0 conv_2d_1 batchnorm_1 conv_2d_2 shortcut" if dm else "bn1 conv1 bn2 conv2 bn3 conv3 shortcut"
    require(not (dm and bottleneck), "the dm- form has no bottleneck blocks, so its depth is below 50")
    for group, count in enumerate(GROUPS.get(depth, [depth // 8] * 4)):
        blocks, middle = [], width << group
        for stride in [2 if group else 1] + [1] * (count - 1):
            outputs = 4 * middle if bottleneck else middle
            shapes = [(inputs, middle, 3, stride), (middle, outputs, 3, 1)]
            shapes = (
                [(inputs, middle, 1, 1), (middle, middle, 3, stride), (middle, outputs, 1, 1)] if bottleneck else shapes
            )
            skip = _convolution(inputs, outputs, 3 if dm else 1, stride, dm) if inputs != outputs else None
            rounds, raw = [_convolution(*shape, dm) for shape in shapes], dm or "rawskip" in options
            blocks.append(
                _Block(names.split(), rounds, skip and (skip if dm else nn.Sequential(skip)), activation, raw)
            )
            inputs = outputs
        body[f"layer_{group}" if dm else f"layer{group + 1}"] = nn.Sequential(*blocks)
    stem, norm, linear = ("conv_2d", "batchnorm", "logits") if dm else ("conv1", "bn", "linear")
    head = _head(None if "nobn" in options else norm, linear, inputs, classes, activation)
    return _named(**{stem: _convolution(channels, width, 3)}, **body, **head)


def _build(name: re.Match[str], classes: int, channels: int = 3, size: int = 32, width: int | None = None) -> nn.Module:
    dm, depth, factor, preact_depth, rest = name.groups()
    options = set(rest.split("-")[1:])
    chosen = [ACTIVATIONS[option] for option in options & ACTIVATIONS.keys()]
    require(len(chosen) <= 1, f"{name[0]} names two activations")
    activation = (chosen[0] if chosen else nn.SiLU if dm else nn.ReLU)()
    if preact_depth:
        return _preact(int(preact_depth), width or 64, bool(dm), options, activation, classes, channels)
    require(width is None, "a WideResNet's width is in its name, as the 10 in wrn-28-10")
    return _wide(int(depth), int(factor), bool(dm), activation, classes, channels)


def by_name(name: str) -> Callable[..., nn.Module] | None:
    """The builder of a network such as `wrn-28-10`, `dm-wrn-70-16-relu` or `preact-resnet18-silu`, if `name` is one.

    A PreActResNet may also end in `-rawskip`, where shortcuts read a block's input before its batch norm, and in
    `-nobn`, where there is no batch norm after the last block.
    """
    if not (match := NAME.fullmatch(name.lower())):
        return None
    allowed = [*ACTIVATIONS, *(("rawskip", "nobn") if match[4] else ())]
    for option in match[5].split("-")[1:]:
        if option not in allowed:
            raise unknown(f"option of {name}", option, allowed)
    return partial(_build, match)
