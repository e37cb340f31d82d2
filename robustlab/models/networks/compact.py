"""A small network that trains adversarially in minutes on a CPU."""

from torch import Tensor, nn


class Flatten(nn.Flatten):
    """`nn.Flatten`, but its gradient comes back channels last. A CPU is several times slower on mixed layouts."""

    def forward(self, maps: Tensor) -> Tensor:
        pixels = maps.permute(0, 2, 3, 1).flatten(1).unflatten(1, (-1, maps.shape[1]))
        return pixels.transpose(1, 2).flatten(1)


class Compact(nn.Sequential):
    """Four convolutions and two linear layers. The first already halves the image, which is where a CPU's time goes."""

    def __init__(self, classes: int, channels: int = 3, size: int = 32, width: int = 32) -> None:
        middle, last, side = width * 3 // 2, width * 3, (size // 2 + 3) // 4
        layers: list[nn.Module] = []
        for shape in (channels, width, 4, 2), (width, middle, 3, 2), (middle, middle, 3, 1), (middle, last, 3, 2):
            layers += [nn.Conv2d(*shape, padding=1, bias=False), nn.BatchNorm2d(shape[1]), nn.SiLU()]
        super().__init__(*layers, Flatten(), nn.Linear(last * side**2, 128), nn.SiLU(), nn.Linear(128, classes))
