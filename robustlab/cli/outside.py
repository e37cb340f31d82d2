"""Other people's checkpoints: a bare state dict, with its architecture and normalisation given as flags."""

from pathlib import Path

from torch import Tensor

from robustlab.checkpoint import Checkpoint, load_weights, read_file
from robustlab.data import Data
from robustlab.errors import require
from robustlab.networks.model import Model

WRAPPERS = ("state_dict", "model_state_dict", "model", "net")


def read_outside(
    path: Path, data: Data, network: str, width: int | None, mean: list[float], std: list[float]
) -> Checkpoint:
    """Its classes are taken to be the data's, in the data's order."""
    weights = read_file(path)
    while isinstance(weights, dict) and (key := next((k for k in WRAPPERS if isinstance(weights.get(k), dict)), None)):
        weights = weights[key]
    tensors = isinstance(weights, dict) and weights and all(isinstance(value, Tensor) for value in weights.values())
    require(tensors, f"{path} holds no state dict")
    model = Model(network, data.class_names, data.test.images.shape[1:], width, mean, std)
    wanted = model.network.state_dict().keys()
    while not wanted & weights.keys() and len({name.partition(".")[0] for name in weights}) == 1 < len(weights):
        weights = {name.partition(".")[2]: value for name, value in weights.items()}  # a prefix such as "module."
    load_weights(model.network, weights, path)
    return Checkpoint(model.eval(), {}, path)
