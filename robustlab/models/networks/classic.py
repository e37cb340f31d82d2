"""AlexNet, VGG16 and ResNets: torchvision's own for large images, and their CIFAR forms for small ones."""

from torch import nn
from torchvision import models

from robustlab.runtime.errors import require

LARGEST_SMALL = 64
"""Images up to this side get the CIFAR forms."""


def _stock(name: str, classes: int, channels: int, width: int | None) -> nn.Module:
    require(channels == 3 and width is None, f"torchvision's {name} takes RGB images, and has no width to set")
    return models.get_model(name, num_classes=classes)


def alexnet(classes: int, channels: int = 3, size: int = 32, width: int | None = None) -> nn.Module:
    """The CIFAR form has five convolutions and one linear layer."""
    if size > LARGEST_SMALL:
        return _stock("alexnet", classes, channels, width)
    require(size >= 32, "alexnet needs images of at least 32 pixels")
    one, three, six, four = (factor * (width or 64) for factor in (1, 3, 6, 4))
    return nn.Sequential(
        *(nn.Conv2d(channels, one, 11, 4, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(one, three, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(three, six, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(six, four, 3, padding=1), nn.ReLU()),
        *(nn.Conv2d(four, four, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(four * ((size + 3) // 32) ** 2, classes)),
    )


def vgg16(classes: int, channels: int = 3, size: int = 32, width: int | None = None) -> nn.Module:
    """The CIFAR form has batch norm, and pools to one position before its linear layers."""
    if size > LARGEST_SMALL:
        return _stock("vgg16", classes, channels, width)
    require(size >= 32, "vgg16 needs images of at least 32 pixels")
    layers: list[nn.Module] = []
    width = width or 64
    for count, factor in (2, 1), (2, 2), (3, 4), (3, 8), (3, 8):
        for _ in range(count):
            layers += [nn.Conv2d(channels, factor * width, 3, padding=1), nn.BatchNorm2d(factor * width), nn.ReLU()]
            channels = factor * width
        layers.append(nn.MaxPool2d(2))
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    for inputs in (channels, 64 * width):
        layers += [nn.Linear(inputs, 64 * width), nn.ReLU(), nn.Dropout(0.5)]
    return nn.Sequential(*layers, nn.Linear(64 * width, classes))


def _resnet(name: str, classes: int, channels: int, size: int, width: int | None) -> nn.Module:
    network = _stock(name, classes, 3, width)
    if size <= LARGEST_SMALL:
        network.conv1 = nn.Conv2d(channels, 64, 3, padding=1, bias=False)
    else:
        require(channels == 3, f"torchvision's {name} takes RGB images")
    return network


def resnet50(classes: int, channels: int = 3, size: int = 32, width: int | None = None) -> nn.Module:
    """The CIFAR form has a 3x3 stem and keeps the max-pool, as in the subnetwork paper's code."""
    return _resnet("resnet50", classes, channels, size, width)


def resnet18(classes: int, channels: int = 3, size: int = 32, width: int | None = None) -> nn.Module:
    """The CIFAR form has a 3x3 stem and no max-pool, as is usual in adversarial training."""
    network = _resnet("resnet18", classes, channels, size, width)
    if size <= LARGEST_SMALL:
        network.maxpool = nn.Identity()
    return network
