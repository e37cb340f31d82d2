"""Other people's models: from a hub, from weights and an architecture's name, or from a file that the user trusts."""

import pickle
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.jit._serialization import load as load_script  # torch no longer exports it, but such files are still about

from robustlab.data.preprocessing import Preprocessing
from robustlab.models.checkpoint import load_weights, program_kind, read_file
from robustlab.models.hubs import Published, from_hub, is_hub_name
from robustlab.models.layers import layers_of
from robustlab.models.model import build_network
from robustlab.models.weights import Found, find_weights
from robustlab.runtime.errors import FOREIGN_FAULTS, UserError, require

NORMALISERS = ("mu", "sigma"), ("mean", "std"), ("new_mean", "new_std")
"""What checkpoints call the buffers that they normalise by."""


@dataclass
class Architecture:
    """How to open a file that is not one of ours.

    Args:
        network: The architecture of its weights: a registered one, one such as wrn-28-10, or a hub's.
        width: That network's width, if not its usual one.
        mean: What the network expects subtracted from images in [0, 1]; 0 if nothing.
        std: What it expects divided out; 1 if nothing.
        weights: Which of several sets of weights in the file to take, such as ema.
        trust: Open a TorchScript or torch.export file, or a pickle of Python objects. That can run its author's code.
    """

    network: str | None = None
    width: int | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    weights: str | None = None
    trust: bool = False

    def given(self) -> list[str]:
        """The names of the options that were set."""
        return [name for name, value in vars(self).items() if value]


class Outside(nn.Module):
    """Someone else's network, as a model that takes images in [0, 1].

    Attributes:
        class_names: Of its outputs, if they are known.
        preprocessing: Its own resize and crop, from a PIL picture to a uint8 tensor, if it has them.
        config: What it was made from, for the record.
        notes: Anything that was decided while it was opened.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, published: Published, given: Architecture, notes: Sequence[str] = ()) -> None:
        super().__init__()
        self.network, self.preprocessing, self.notes = published.network, published.preprocessing, list(notes)
        if published.class_names:
            self.class_names = published.class_names
        mean, std = list(given.mean or published.mean), list(given.std or published.std)
        require(min(std) > 0, "std must be positive")
        for key, values in ("mean", mean), ("std", std):
            self.register_buffer(key, torch.tensor(values, dtype=torch.float32).view(-1, 1, 1), persistent=False)
        self.config: dict[str, Any] = {"network": name, "width": given.width, "mean": mean, "std": std}
        self.config |= {
            "weights": given.weights,
            "preprocessing": self.preprocessing and self.preprocessing.description,
        }
        self.training = False

    def forward(self, images: Tensor) -> Any:
        fits = {len(self.mean), len(self.std)} <= {1, images.shape[1]}
        require(fits, f"mean and std need 1 value, or {images.shape[1]}")
        return self.network((images - self.mean) / self.std)


def from_name(name: str, given: Architecture) -> Outside:
    """A hub's pretrained model."""
    unused = [option for option in given.given() if option not in ("mean", "std")]
    require(not unused, f"{name} brings its own weights, so --{unused[0] if unused else ''} does not apply")
    published = from_hub(name)
    published.network.eval()
    return Outside(name, published, given)


def from_file(path: Path, given: Architecture, shape: Sequence[int], classes: int = 10) -> Outside:
    """The network in a file, for images of `shape`. `classes` is a first guess, which the weights overrule."""
    content = _read_trusted(path) if given.trust else read_file(path)
    if isinstance(content, nn.Module):
        require(not (given.width or given.weights), "--width and --weights do not apply to a whole saved model")
        return Outside(program_kind(path) or type(content).__name__, Published(content, [0], [1], None, None), given)
    if not given.network:
        raise UserError(f"{path} is not a robustlab model; for a bare state dict, name its architecture with --network")
    published = _untrained(given, shape, classes)
    found = find_weights(content, path, _bare(published.network), given.weights)
    last, layer = layers_of(_bare(published.network)).popitem()
    if (theirs := found.weights.get(f"{last}.weight")) is not None:
        if len(theirs) != len(layer.weight):  # type: ignore[arg-type]
            published = _untrained(given, shape, len(theirs))
        if layer.bias is not None:
            found.weights.setdefault(f"{last}.bias", theirs.new_zeros(len(theirs)))
    load_weights(_bare(published.network).eval(), found.weights, path)
    stored, notes = _stored_normalisation(found), []
    if stored and not (given.mean or given.std):
        published = Published(published.network, stored[0], stored[1], published.preprocessing, published.class_names)
    elif stored:
        notes.append(
            f"The checkpoint holds its own mean and std, {stored[0]} and {stored[1]}; the given ones were used."
        )
    else:
        known = is_hub_name(given.network) or (given.mean and given.std)
        require(known, "--network needs the model's --mean and --std (0 and 1 for none)")
    published.network.eval()
    return Outside(given.network, published, given, notes)


def preprocessing_for(given: Architecture) -> Preprocessing | None:
    """The resize and crop that go with the architecture, if it is a hub's."""
    return from_hub(str(given.network), pretrained=False).preprocessing if is_hub_name(given.network) else None


def _untrained(given: Architecture, shape: Sequence[int], classes: int) -> Published:
    assert given.network
    with torch.random.fork_rng(devices=[]):
        if not is_hub_name(given.network):
            return Published(
                build_network(given.network, classes, shape[0], shape[1], given.width), [0], [1], None, None
            )
        require(given.width is None, f"{given.network} has no width to set")
        published = from_hub(given.network, pretrained=False, classes=classes)
    names = published.class_names if published.class_names and len(published.class_names) == classes else None
    named = names and not names[0].startswith("LABEL_")  # Hugging Face's stand-in for a name
    return Published(
        published.network, published.mean, published.std, published.preprocessing, names if named else None
    )


def _bare(network: nn.Module) -> nn.Module:
    """The module whose weights have the names that its own library saves."""
    return network.get_submodule("model") if getattr(network, "wraps_model", False) else network


def _stored_normalisation(found: Found) -> tuple[list[float], list[float]] | None:
    small = {re.split(r"\.", key)[-1]: value for key, value in found.beside.items() if value.numel() in (1, 3)}
    for mean, std in NORMALISERS:
        if mean in small and std in small:
            return [round(v, 7) for v in small[mean].flatten().tolist()], [
                round(v, 7) for v in small[std].flatten().tolist()
            ]
    return None


def _read_trusted(path: Path) -> Any:
    require(path.is_file(), f"{path}: no such checkpoint")
    kind = program_kind(path)
    try:
        if kind == "torch.export":
            with path.open("rb") as file:
                return torch.export.load(file).module()
        if kind == "TorchScript":
            return load_script(path, map_location="cpu").eval()
        if path.suffix.lower() == ".safetensors":
            return read_file(path)
        content = torch.load(path, map_location="cpu", weights_only=False)
    except (*FOREIGN_FAULTS, ImportError, EOFError, pickle.UnpicklingError) as error:
        advice = "if it needs classes of your own, name their module with --import"
        raise UserError(f"{path} could not be opened ({' '.join(str(error).split())[:200]}); {advice}") from None
    return content.eval() if isinstance(content, nn.Module) else content
