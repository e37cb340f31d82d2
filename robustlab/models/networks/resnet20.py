"""The CIFAR ResNet-20 of He et al. (2016), with shortcuts that have no parameters."""

from torch import Tensor, nn
from torch.nn import functional as F


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.added = (outputs - inputs) // 2
        self.conv1 = nn.Conv2d(inputs, outputs, 3, 2 if self.added else 1, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)

    def forward(self, maps: Tensor) -> Tensor:
        # Pooling over one pixel takes every second one, as a slice would, but its gradient keeps the maps' layout.
        shortcut = F.pad(F.avg_pool2d(maps, 1, 2), (0, 0, 0, 0, self.added, self.added)) if self.added else maps
        return (self.bn2(self.conv2(self.bn1(self.conv1(maps)).relu())) + shortcut).relu()


class ResNet20(nn.Module):
    """Layers are named as in Idelbayev's published checkpoints. Any image size fits."""

    def __init__(self, classes: int, channels: int = 3, size: int = 32, width: int = 16) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(channels, width, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.layer1, self.layer2, self.layer3 = (
            nn.Sequential(_Block(inputs, outputs), _Block(outputs, outputs), _Block(outputs, outputs))
            for inputs, outputs in ((width, width), (width, 2 * width), (2 * width, 4 * width))
        )
        self.linear = nn.Linear(4 * width, classes)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.layer3(self.layer2(self.layer1(self.bn1(self.conv1(images)).relu())))
        return self.linear(maps.mean((2, 3)))
