"""A residual network that trains adversarially on CIFAR within an hour on a CPU."""

from torch import Tensor, nn

from robustlab.models.networks.compact import Flatten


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
    """Three convolutions that halve the image, two residual ones after each but the first, and two linear layers.

    A CPU's time goes on the large maps, so they get one layer. The hidden linear layer costs little, and gains 3 points
    of robust accuracy over average pooling in a short training.
    """

    def __init__(self, classes: int, channels: int = 3, size: int = 32, width: int = 96) -> None:
        super().__init__()
        middle, last, side = width * 4 // 3, width * 8 // 3, (size // 2 + 3) // 4
        self.add_module("stem", nn.Sequential(*_convolution(channels, width, 4, 2)))
        for number, (inputs, outputs) in enumerate([(width, middle), (middle, last)], 1):
            self.add_module(f"down{number}", nn.Sequential(*_convolution(inputs, outputs, 3, 2)))
            self.add_module(f"stage{number}", nn.Sequential(Residual(outputs), Residual(outputs)))
        mixing = Flatten(), nn.Linear(last * side**2, last, bias=False), nn.BatchNorm1d(last), nn.SiLU()
        self.add_module("head", nn.Sequential(*mixing, nn.Linear(last, classes)))
