"""Weights that were saved elsewhere: bare state dicts, safetensors files and torchvision's."""

from pathlib import Path
from typing import Any

from torch import Tensor, nn

from robustlab.models.checkpoint import load_weights, read, read_file
from robustlab.models.layers import layers_of
from robustlab.models.model import Model
from robustlab.runtime.errors import UserError, require

WRAPPERS = ("state_dict", "model_state_dict", "model", "net")


def state_dict_in(weights: Any, path: Path, network: nn.Module) -> dict[str, Tensor]:
    """Out of any wrapper such as `state_dict`, and without any prefix such as `module.` that `network` lacks."""
    while isinstance(weights, dict) and (key := next((k for k in WRAPPERS if isinstance(weights.get(k), dict)), None)):
        weights = weights[key]
    tensors = isinstance(weights, dict) and weights and all(isinstance(value, Tensor) for value in weights.values())
    require(tensors, f"{path} holds no state dict")
    wanted = network.state_dict().keys()
    while not wanted & weights.keys() and len({name.partition(".")[0] for name in weights}) == 1 < len(weights):
        weights = {name.partition(".")[2]: value for name, value in weights.items()}
    return weights


def _torchvision_weights(name: str) -> dict[str, Tensor]:
    from torchvision.models import get_model_weights

    try:
        return dict(get_model_weights(name)["IMAGENET1K_V1"].get_state_dict(check_hash=True))
    except (OSError, ValueError) as error:
        raise UserError(f"could not get torchvision's weights for {name} ({error}); name a file instead") from None


def _load_pretrained(network: nn.Module, weights: dict[str, Tensor], source: Path) -> None:
    """A last layer for other classes is left as it is."""
    last, layer = layers_of(network).popitem()
    for key, own in layer.state_dict(prefix=f"{last}.").items():
        if key in weights and weights[key].shape != own.shape:
            weights[key] = own
    load_weights(network, weights, source)


def load_start(model: Model, source: str) -> None:
    """First weights for training: the main model of one of our runs or checkpoints, or else pretrained ones."""
    path = Path(source)
    if source == "torchvision":
        return _load_pretrained(model.network, _torchvision_weights(model.config["network"]), path)
    if not path.is_dir() and "format" not in (content := read_file(path)):
        return _load_pretrained(model.network, state_dict_in(content, path, model.network), path)
    theirs = getattr(ours := read(path).model, "main", ours)
    differing = [key for key, value in model.config.items() if theirs.config.get(key) != value]
    require(not differing, f"{source} differs from this model in its {', '.join(differing)}")
    load_weights(model, theirs.state_dict(), path)
