"""Weights that were saved elsewhere: finding a network's among whatever else a file holds, and starting from them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from robustlab.models.checkpoint import TRAINER_KEY, file_of, load_weights, read, read_file
from robustlab.models.layers import layers_of
from robustlab.models.model import Model
from robustlab.runtime.errors import UserError, require

MOST_NESTED = 4


@dataclass(frozen=True)
class Found:
    """A network's `weights` under their own names, and the other tensors that lay `beside` them."""

    weights: dict[str, Tensor]
    beside: dict[str, Tensor]


def _state_dicts(content: Any, place: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], dict[str, Tensor]]]:
    if isinstance(content, Mapping) and len(place) <= MOST_NESTED:
        yield (
            place,
            {key: value for key, value in content.items() if isinstance(key, str) and isinstance(value, Tensor)},
        )
        for key, value in content.items():
            yield from _state_dicts(value, (*place, str(key)))


def _candidates(content: Any, network: nn.Module) -> dict[str, Found]:
    """By where it lies in the file, each set of tensors that has the name of the network's first weight."""
    own = list(network.state_dict())
    first, tops, found = next(iter(dict(network.named_parameters()))), {key.partition(".")[0] for key in own}, {}
    for place, tensors in _state_dicts(content):
        for prefix in (key.removesuffix(first) for key in tensors if key == first or key.endswith(f".{first}")):
            inside = {key.removeprefix(prefix): value for key, value in tensors.items() if key.startswith(prefix)}
            # Further blocks of a deeper network must fail to load, rather than be set aside.
            weights = {k: v for k, v in inside.items() if (top := k.partition(".")[0]) in tops or top.isdecimal()}
            beside = {key: value for key, value in tensors.items() if key.removeprefix(prefix) not in weights}
            found[".".join([*place, prefix]).strip(".") or "."] = Found(weights, beside)
    shares = {name: len(each.weights.keys() & own) for name, each in found.items()}
    most = max(shares.values(), default=0)
    counters = sum(key.endswith("num_batches_tracked") for key in own)
    return {name: each for name, each in found.items() if shares[name] >= max(most - counters, len(own) / 2)}


def _equal(first: Found, second: Found) -> bool:
    same_names = first.weights.keys() == second.weights.keys()
    return same_names and all(torch.equal(value, second.weights[key]) for key, value in first.weights.items())


def find_weights(content: Any, path: Path, network: nn.Module, choice: str | None = None) -> Found:
    """The weights of `network` in a file's `content`, under any key and prefix. `choice` picks among several sets."""
    options = _candidates(content, network)
    if not options:
        names = [name for _, tensors in _state_dicts(content) for name in tensors]
        require(names, f"{path} holds no state dict")
        wanted = next(iter(network.state_dict()))
        raise UserError(f"{path} does not fit the architecture: its names are like {names[0]}, not {wanted}")
    listed = ", ".join(options)
    if choice is not None:
        matching = [name for name in options if name == choice] or [n for n in options if f".{choice}." in f".{n}."]
        require(matching, f"{path} has no weights under {choice!r}; choose from {listed}")
        options = {name: options[name] for name in matching}
    chosen, *others = options.values()
    how = "choose one with --weights NAME, or in start_from as FILE#NAME"
    require(all(_equal(chosen, other) for other in others), f"{path} holds several sets of weights: {listed}; {how}")
    return chosen


def _torchvision_weights(name: str) -> dict[str, Tensor]:
    from torchvision.models import get_model_weights

    try:
        return dict(get_model_weights(name)["IMAGENET1K_V1"].get_state_dict(check_hash=True))
    except (OSError, ValueError) as error:
        raise UserError(f"could not get torchvision's weights for {name} ({error}); name a file instead") from None


def load_pretrained(network: nn.Module, weights: dict[str, Tensor], source: Path) -> None:
    """Load `weights`, which came from `source`. A last layer for other classes is left as it is."""
    last, layer = layers_of(network).popitem()
    for key, own in layer.state_dict(prefix=f"{last}.").items():
        if key in weights and weights[key].shape != own.shape:
            weights[key] = own
    load_weights(network, weights, source)


def start_file(source: str) -> tuple[Path, str | None]:
    """The file that a `start_from` setting names, and its choice among that file's weights."""
    name, _, choice = (source, "", "") if Path(source).exists() or "#" not in source else source.rpartition("#")
    return file_of(name), choice or None


def is_our_model(content: Any) -> bool:
    """Whether a file's content describes its own architecture, as robustlab's checkpoints do."""
    return isinstance(content, dict) and bool("format" in content or content.get(TRAINER_KEY))


def load_start(model: Model, source: str) -> None:
    """First weights for training: the main model of one of our runs or checkpoints, or else pretrained ones."""
    if source == "torchvision":
        return load_pretrained(model.network, _torchvision_weights(model.config["network"]), Path(source))
    path, choice = start_file(source)
    content = read_file(path)
    if not is_our_model(content):
        return load_pretrained(model.network, find_weights(content, path, model.network, choice).weights, path)
    theirs = getattr(ours := read(path).model, "main", ours)
    differing = [key for key, value in model.config.items() if theirs.config.get(key) != value]
    require(not differing, f"{source} differs from this model in its {', '.join(differing)}")
    load_weights(model, theirs.state_dict(), path)
