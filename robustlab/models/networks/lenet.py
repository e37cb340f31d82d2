"""A LeNet-style network for digits."""

from torch import Tensor, nn
from torch.nn import functional as F


class LeNet(nn.Module):
    """Two padded convolutions and two linear layers, named as in advertorch's MNIST checkpoints."""

    def __init__(self, classes: int, channels: int = 1, size: int = 28, width: int = 32) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, width, 3, padding=1)
        self.conv2 = nn.Conv2d(width, 2 * width, 3, padding=1)
        self.linear1 = nn.Linear(2 * width * (size // 4) ** 2, 200)
        self.linear2 = nn.Linear(200, classes)

    def forward(self, maps: Tensor) -> Tensor:
        for convolution in (self.conv1, self.conv2):
            maps = F.max_pool2d(convolution(maps), 2).relu()
        return self.linear2(self.linear1(maps.flatten(1)).relu())
