"""WideResNet (Zagoruyko and Komodakis, 2016)."""

from torch import Tensor, nn


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride, bias=False) if inputs != outputs else None

    def forward(self, maps: Tensor) -> Tensor:
        active = self.bn1(maps).relu()
        return self.conv2(self.bn2(self.conv1(active)).relu()) + (self.shortcut(active) if self.shortcut else maps)


class WideResNet(nn.Sequential):
    """WRN-34-10. `width` is the first group's channels: 16 times the widening factor."""

    def __init__(self, classes: int, channels: int = 3, size: int = 32, width: int = 160) -> None:
        layers: list[nn.Module] = [nn.Conv2d(channels, inputs := 16, 3, padding=1, bias=False)]
        for outputs, stride in (width, 1), (2 * width, 2), (4 * width, 2):
            layers.append(
                nn.Sequential(_Block(inputs, outputs, stride), *(_Block(outputs, outputs, 1) for _ in range(4)))
            )
            inputs = outputs
        head = nn.BatchNorm2d(inputs), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes)
        super().__init__(*layers, *head)
