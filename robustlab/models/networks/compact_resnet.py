"""A residual network that trains adversarially on CIFAR within an hour on a CPU."""

from torch import Tensor, nn


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.SiLU()]


class Residual(nn.Module):
    """Adds one convolution's output to its input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(*_convolution(channels, channels, 3, 1))

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.branch(maps)


class CompactResNet(nn.Sequential):
    """Three stages, each a convolution that halves the image and a residual one, and then a linear layer."""

    def __init__(self, classes: int, channels: int = 3, size: int = 32, width: int = 64) -> None:
        super().__init__()
        shapes = (channels, width, 4), (width, 2 * width, 3), (2 * width, 4 * width, 3)
        for number, shape in enumerate(shapes, 1):
            self.add_module(f"down{number}", nn.Sequential(*_convolution(*shape, stride=2)))
            self.add_module(f"residual{number}", Residual(shape[1]))
        self.add_module("head", nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4 * width, classes)))
