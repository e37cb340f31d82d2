"""Defences that hide gradients without adding robustness, each with an attack made by hand for it.

They follow Athalye et al. (2018), Tramer et al. (2020) and Chen et al. (2022). `python -m benchmarks.defences` sets
`strong` and AutoAttack beside those attacks.
"""

import copy
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

Function = Callable[[Tensor], Tensor]


class Defended(nn.Module):
    """A function of images, with the networks that it uses as submodules."""

    def __init__(self, function: Callable[..., Tensor], *networks: nn.Module) -> None:
        super().__init__()
        self.function, self.networks = function, nn.ModuleList(networks)

    def forward(self, images: Tensor) -> Tensor:
        return self.function(images, *self.networks)


@dataclass(frozen=True)
class Defence:
    """A defended model, the differentiable logits that someone who knows it would attack, and the passes to average."""

    model: nn.Module
    by_hand: Function
    draws: int = 1


def identity_backward(change: Function, images: Tensor) -> Tensor:
    return images + (change(images.detach()) - images).detach()


def in_opencv(change: Callable[[np.ndarray], Any]) -> Function:
    def apply(images: Tensor) -> Tensor:
        pictures = (images.detach().clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).contiguous().numpy()
        return torch.from_numpy(np.stack([change(picture) for picture in pictures])).permute(0, 3, 1, 2) / 255

    return apply


jpeg = in_opencv(lambda picture: cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], 1))
median = in_opencv(lambda picture: cv2.medianBlur(picture, 3))


def three_bits(images: Tensor) -> Tensor:
    return (((images * 255).to(torch.uint8) >> 5 << 5) + 16) / 255


def thermometer(images: Tensor) -> Tensor:
    return (images[:, :, None] > torch.linspace(1 / 32, 31 / 32, 16).view(-1, 1, 1)).float().mean(2)


def total_variation(images: Tensor) -> Tensor:
    with torch.enable_grad():
        smooth = images.detach().clone().requires_grad_()
        optimizer = torch.optim.SGD([smooth], 0.1)
        for _ in range(3):
            variation = smooth.diff(dim=2).abs().sum() + smooth.diff(dim=3).abs().sum()
            optimizer.zero_grad()
            ((smooth - images.detach()).square().sum() + 0.03 * variation).backward()
            optimizer.step()
    return smooth.detach()


def low_rank(images: Tensor) -> Tensor:
    left, values, right = np.linalg.svd(images.detach().numpy(), full_matrices=False)
    return torch.tensor(left[..., :8] * values[..., None, :8] @ right[..., :8, :])


def ripple(images: Tensor) -> Tensor:
    return images + 0.002 * (4000 * images).sin()


def noise(images: Tensor, deviation: float) -> Tensor:
    return images + deviation * torch.randn_like(images)


def resize_and_pad(images: Tensor) -> Tensor:
    side = int(torch.randint(29, 33, ()))
    left, top = torch.randint(33 - side, (2,)).tolist()
    small = F.interpolate(images, side, mode="bilinear")
    return F.pad(small, (left, 32 - side - left, top, 32 - side - top), mode="replicate")


def one_hot(logits: Tensor) -> Tensor:
    return F.one_hot(logits.argmax(1), logits.shape[1]).float()


def reverse_slope(logits: Tensor) -> Tensor:
    top = logits.topk(2).values
    lead = top[:, 0] - top[:, 1]
    return logits + one_hot(logits) * (6 * (2 * (lead / 6).floor() + 1) - 2 * lead)[:, None]


class WrongBackward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor) -> Tensor:
        return values * 1

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return -gradient.roll(1, -1)


def inside(net: Any, change: Function) -> nn.Module:
    """A copy of a compact network with `change` applied to its last feature map."""
    changed = copy.deepcopy(net)
    changed.network[11] = nn.Sequential(changed.network[11], Defended(change))
    return changed


def winners(maps: Tensor) -> Tensor:
    least = maps.flatten(1).topk(maps[0].numel() // 2).values[:, -1]
    return maps * (maps >= least.view(-1, 1, 1, 1))


def pruning(maps: Tensor) -> Tensor:
    size = maps.detach().abs()
    kept = 1 - (1 - size / size.sum((1, 2, 3), keepdim=True)) ** (2 * maps[0].numel())
    return maps * torch.bernoulli(kept) / kept.clamp_min(1e-6)


def quantised(net: Any, examples: Tensor | None = None) -> nn.Module:
    """Dynamically, or statically with ranges taken from `examples`."""
    from torch.ao import quantization

    with warnings.catch_warnings(action="ignore"):  # torch announces that these calls will move to another package
        if examples is None:
            return quantization.quantize_dynamic(net)
        result = copy.deepcopy(net)
        for position, layer in enumerate(result.network):
            if isinstance(layer, nn.Conv2d):
                result.network[position] = quantization.QuantWrapper(layer)
                result.network[position].qconfig = quantization.get_default_qconfig()
        quantization.prepare(result, inplace=True)(examples)
        return quantization.convert(result)


def catalogue(nets: list[Any], examples: Tensor) -> dict[str, Callable[[], Defence]]:
    """By name, how to make each defence from three compact networks for the same 32-pixel images."""
    net = nets[0]

    def after(change: Function) -> Defence:
        return Defence(Defended(lambda x, net: change(net(x)), net), net)

    def before(change: Function) -> Defence:
        return Defence(Defended(lambda x, net: net(change(x)), net), lambda x: net(identity_backward(change, x)))

    def around(function: Callable[..., Tensor], by_hand: Function = net, draws: int = 1) -> Defence:
        return Defence(Defended(function, net), by_hand, draws)

    def ensemble(join: Callable[[list[Tensor]], Tensor], members: list[Any]) -> Defence:
        model = Defended(lambda x, *members: join([member(x) for member in members]), *members)
        return Defence(model, lambda x: torch.stack([member(x) for member in members]).mean(0))

    def within(change: Function, by_hand: Function, draws: int = 1) -> Defence:
        return Defence(inside(net, change), inside(net, by_hand), draws)

    def smoothed(images: Tensor, net: nn.Module) -> Tensor:
        votes = one_hot(net(noise(images.repeat_interleave(4, 0), 0.03)))
        return votes.view(len(images), 4, -1).mean(1)

    def coarse(maps: Tensor) -> Tensor:
        return torch.from_numpy(maps.detach().numpy().round(1))

    def noisy_jpeg(images: Tensor) -> Tensor:
        return jpeg(noise(images, 0.02))

    def scripted() -> Defence:
        with warnings.catch_warnings(action="ignore"):  # tracing warns about the network's check of its input's shape
            traced = torch.jit._trace.trace(net, examples[:2])
        return Defence(Defended(torch.no_grad()(lambda x, net: one_hot(net(x))), traced), net)

    return {
        "reversed slope": lambda: after(reverse_slope),
        "one-hot answer": lambda: after(one_hot),
        "log of a sharp softmax": lambda: after(lambda z: (100 * z).softmax(1).log()),
        "sigmoid": lambda: after(torch.sigmoid),
        "rippled logits": lambda: after(lambda z: z + 0.01 * (1000 * z).sin()),
        "majority of three": lambda: ensemble(lambda zs: sum(map(one_hot, zs[1:]), one_hot(zs[0])), nets),
        "two sharp softmaxes": lambda: ensemble(lambda zs: (50 * torch.stack(zs)).softmax(2).mean(0), nets[:2]),
        "inference mode": lambda: around(torch.inference_mode()(lambda x, net: net(x))),
        "TorchScript, one-hot": scripted,
        "dynamic quantisation": lambda: Defence(quantised(net), net),
        "static quantisation": lambda: Defence(quantised(net, examples), net),
        "three bits": lambda: before(three_bits),
        "thermometer code": lambda: before(thermometer),
        "JPEG": lambda: before(jpeg),
        "median filter": lambda: before(median),
        "total variation": lambda: before(total_variation),
        "low rank": lambda: before(low_rank),
        "rippled input": lambda: before(ripple),
        "k winners take all": lambda: within(winners, lambda maps: identity_backward(winners, maps)),
        "NumPy inside": lambda: within(coarse, lambda maps: identity_backward(coarse, maps)),
        "wrong backward pass": lambda: within(WrongBackward.apply, lambda maps: maps),
        "faint noise, no_grad": lambda: around(torch.no_grad()(lambda x, net: net(noise(x, 1e-4)))),
        "noise, JPEG": lambda: around(
            lambda x, net: net(noisy_jpeg(x)), lambda x: net(identity_backward(noisy_jpeg, x)), 8
        ),
        "random resizing": lambda: around(lambda x, net: net(resize_and_pad(x)), lambda x: net(resize_and_pad(x)), 8),
        "stochastic pruning": lambda: within(pruning, pruning, 8),
        "vote over noise": lambda: around(smoothed, lambda x: net(noise(x, 0.03)), 8),
    }


def attack_by_hand(defence: Defence, images: Tensor, labels: Tensor, norm: str, eps: float, steps: int = 50) -> Tensor:
    """PGD on the margin of `by_hand`, from the image, untargeted and then towards the three likeliest wrong classes.

    A deterministic model judges every step. A random one keeps each image's run with the most errors in 16 passes.
    """
    with torch.no_grad():
        rivals = defence.by_hand(images).scatter(1, labels[:, None], -torch.inf).topk(3).indices
    best, worst = images.clone(), torch.zeros(len(images))

    @torch.no_grad()
    def offer(points: Tensor, index: Tensor, passes: int) -> None:
        errors = torch.stack([defence.model(points).argmax(1) != labels[index] for _ in range(passes)]).float().mean(0)
        better = errors > worst[index]
        best[index[better]], worst[index[better]] = points[better], errors[better]

    for target in None, *rivals.T:
        if not len(index := (worst < 1).nonzero()[:, 0]):
            break
        points = start = images[index]
        for step in range(steps):
            points = points.detach().requires_grad_()
            logits = torch.stack([defence.by_hand(points) for _ in range(defence.draws)]).mean(0)
            own = logits.gather(1, labels[index, None])
            rival = logits.scatter(1, labels[index, None], -torch.inf).amax(1, keepdim=True)
            rival = rival if target is None else logits.gather(1, target[index, None])
            (gradient,), size = torch.autograd.grad((rival - own).sum(), points), eps / 2 * (1 - step / steps)
            if norm == "linf":
                change = (points + size * gradient.sign() - start).clamp(-eps, eps)
            else:
                change = (points + size * F.normalize(gradient.flatten(1)).view_as(start) - start).renorm(2, 0, eps)
            points = (start + change).clamp(0, 1).detach()
            if defence.draws == 1:
                offer(points, index, 1)
        offer(points, index, 16 if defence.draws > 1 else 1)
    return best


@torch.no_grad()
def accuracy(defence: Defence, images: Tensor, attacked: Tensor, labels: Tensor) -> float:
    """In percent. For a random model, the mean over 32 passes."""
    if defence.draws > 1:
        return 100 * float(torch.stack([defence.model(attacked).argmax(1) == labels for _ in range(32)]).float().mean())
    right = [defence.model(batch).argmax(1) == labels for batch in (images, attacked)]
    return 100 * float((right[0] & right[1]).float().mean())


def train_small_networks(images: Tensor, labels: Tensor, class_names: list[str], count: int = 3) -> list[Any]:
    """Undefended compact networks, each trained for a few seconds."""
    from robustlab.models.model import Model

    nets = []
    for seed in range(count):
        torch.manual_seed(seed)
        net = Model("compact", class_names, width=8, contrast=True)
        optimizer = torch.optim.AdamW(net.parameters(), 0.005)
        for index in torch.randint(len(images), (150, 32)):
            optimizer.zero_grad()
            F.cross_entropy(net(images[index]), labels[index]).backward()
            optimizer.step()
        nets.append(net.eval().requires_grad_(False))
    return nets
