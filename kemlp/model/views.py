"""Fast differentiable views. A view is a registered function from a batch of images to what a sensor gets to see."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from robustlab.attacks.core.accelerate import channels_last
from robustlab.models.contrast import box_blur, fine_detail, normalise_contrast
from robustlab.runtime import registry
from robustlab.runtime.errors import UserError, require

BORDER_FROM, CONTENT_TO, CENTRE_TO = 0.45, 0.9, 0.66
"""Radii, where the image's half side is 1."""
COLOUR_FLOOR, FAINTEST = 0.004, 0.001


def radius(size: int, device: torch.device | None = None) -> Tensor:
    """Each pixel's distance from the centre, where the image's half side is 1."""
    axis = torch.linspace(-1, 1, size, device=device)
    return torch.hypot(axis[:, None], axis)


def image(images: Tensor) -> Tensor:
    """The pixels as they are."""
    return images


def border(images: Tensor) -> Tensor:
    """The outer part of the image, with its contrast normalised."""
    return normalise_contrast(images, (radius(images.shape[3], images.device) > BORDER_FROM).to(images))


def content(images: Tensor) -> Tensor:
    """The inner disc of the image, with its contrast normalised."""
    return normalise_contrast(images, (radius(images.shape[3], images.device) < CONTENT_TO).to(images))


def centre(images: Tensor) -> Tensor:
    """Cropped as well as masked. Its contrast is that of the symbol alone, which a bright border cannot drown."""
    size = images.shape[3]
    inside = slice(margin := size * 3 // 16, size - margin)
    mask = radius(size, images.device)[inside, inside] < CENTRE_TO
    return normalise_contrast(images[..., inside, inside], mask.to(images))


def colour(images: Tensor) -> Tensor:
    """What is left without brightness and without the image's overall tint, at half the size."""
    require(images.shape[1] == 3, "the colour view needs RGB images")
    small = F.avg_pool2d(images, 2)
    tints = small - small.mean(1, keepdim=True)
    return normalise_contrast(tints - tints.mean((2, 3), keepdim=True), floor=COLOUR_FLOOR)


def _levelled(maps: Tensor, energy: Tensor, share: float) -> Tensor:
    """Each pixel over the root of the `energy` there, to which a `share` of the image's mean energy is added."""
    return channels_last(maps * (energy + share * energy.mean((2, 3), keepdim=True) + FAINTEST**2).rsqrt())


def detail(images: Tensor) -> Tensor:
    """The image less its 5x5 blur, with faint edges made as strong as bold ones."""
    fine = fine_detail(images)
    return _levelled(fine, box_blur(fine.square().mean(1, keepdim=True), 3), 0.1)


def hue(images: Tensor) -> Tensor:
    """Each pixel's colour, without its brightness or the image's overall tint, with pale ones made vivid."""
    require(images.shape[1] == 3, "the hue view needs RGB images")
    tints = (images := images.contiguous()) - images.mean(1, keepdim=True)
    tints = tints - tints.mean((2, 3), keepdim=True)
    return _levelled(tints, tints.square().mean(1, keepdim=True), 0.3)


def probe(title: str, part: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """Try a view or a ready-made sensor. One that gave no gradient would hide from attacks, and so seem robust."""
    advice = "for a step that has none, return exact.detach() + smooth - smooth.detach()"
    with torch.inference_mode(False), torch.enable_grad():
        given = images.detach().clone().requires_grad_()
        try:
            result = part(given)
        except RuntimeError as error:
            raise UserError(f"{title} failed on a batch that needs gradients ({error}); {advice}") from None
        require(isinstance(result, Tensor) and len(result) == len(images), f"{title} must return a batch as a tensor")
        mixed = (result * torch.rand_like(result, dtype=torch.float32)).sum()
        slope = torch.autograd.grad(mixed, given, materialize_grads=True)[0] if mixed.requires_grad else given * 0
    require(slope.nan_to_num().any(), f"{title} passes no gradient, so attacks could not see it; {advice}")
    return result.detach()


class Views(nn.Module):
    """The views that the rules use, made from a batch of images.

    Attributes:
        shapes: Each view's channels and side.
    """

    def __init__(self, names: Iterable[str], channels: int, size: int) -> None:
        super().__init__()
        self.functions, self.shapes = {name: registry.resolve("views", name) for name in names}, {}
        for name, function in self.functions.items():
            shape = probe(f"view {name!r}", function, torch.rand(2, channels, size, size, device="cpu")).shape
            require(len(shape) == 4 and shape[2] == shape[3], f"view {name!r} must return square images, NCHW")
            self.shapes[name] = shape[1], shape[2]

    def forward(self, images: Tensor, names: Iterable[str] | None = None) -> dict[str, Tensor]:
        """All the views, or those named. They are made in fp32, since bf16 would round faint detail away."""
        with torch.autocast(images.device.type, enabled=False):
            return {name: self.functions[name](images) for name in names or self.functions}

    def support(self, name: str, channels: int, size: int) -> Tensor:
        """Which pixels the view depends on, as height x width."""
        with torch.inference_mode(False), torch.enable_grad(), torch.device("cpu"):
            images = torch.rand(8, channels, size, size, generator=(random := torch.Generator().manual_seed(0)))
            view = self.functions[name](images.requires_grad_())
            mixed = (view * torch.rand(view.shape, generator=random)).sum()
            return torch.autograd.grad(mixed, images)[0].ne(0).any(0).any(0)
