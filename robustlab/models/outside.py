"""Other people's checkpoints: a bare state dict, with its architecture and normalisation given as flags."""

from pathlib import Path

from robustlab.data.split import Data
from robustlab.models.checkpoint import Checkpoint, load_weights, read_file
from robustlab.models.model import Model
from robustlab.models.weights import state_dict_in


def read_outside(
    path: Path, data: Data, network: str, width: int | None, mean: list[float], std: list[float]
) -> Checkpoint:
    """Its classes are taken to be the data's, in the data's order."""
    model = Model(network, data.class_names, data.test.images.shape[1:], width, mean, std)
    load_weights(model.network, state_dict_in(read_file(path), path, model.network), path)
    return Checkpoint(model.eval(), {}, path)
