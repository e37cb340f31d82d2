"""A view and a ready-made sensor of your own, for the rules in own_knowledge.yaml. Pass this file as --import."""

import torch
from torch import Tensor, nn

import robustlab


@robustlab.register("views", "edges")
def edges(images: Tensor) -> Tensor:  # a batch in [0, 1], to square images with any number of channels
    return torch.cat(torch.gradient(images, dim=(2, 3)), 1)


@robustlab.register("sensors", "redness")
def redness() -> nn.Module:  # its view, to one logit an image; load trained weights here
    tint = nn.Linear(3, 1)
    tint.load_state_dict({"weight": torch.tensor([[60.0, -60, 0]]), "bias": torch.tensor([-4.0])})
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), tint)
