"""`model.ckpt`: one file of tensors and plain values that is enough to rebuild a model."""

import pickle
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn

from robustlab.runtime import registry
from robustlab.runtime.errors import UserError, require
from robustlab.runtime.files import atomic

FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    """A model, and what its run recorded about the `data`, the `evaluation` and how to train a `substitute`."""

    model: Any
    record: dict[str, Any]
    path: Path


def save(model: Any, path: Path, record: Mapping[str, Any] | None = None) -> None:
    """`model` has a registered `kind`, and a `config` of the plain arguments that rebuild it."""
    weights = {name: tensor.detach().cpu().contiguous() for name, tensor in model.state_dict().items()}
    content = {"format": FORMAT, "model": model.kind, "config": model.config, "state_dict": weights}
    with atomic(path) as file:
        torch.save({**content, "record": dict(record or {})}, file)


def read_file(path: Path) -> Any:
    """The tensors and plain values in a file. Nothing in it is run."""
    require(path.is_file(), f"{path}: no such checkpoint")
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        with warnings.catch_warnings(action="ignore"):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises many kinds for a file that is not its own
        code = isinstance(error, pickle.UnpicklingError) and "GLOBAL" in str(error)
        cause = "holds Python objects, which could run code" if code else "is truncated, or is not a checkpoint"
        raise UserError(f"{path} {cause}; only tensors and plain values are read") from None


def load_weights(module: nn.Module, weights: Mapping[str, Tensor], path: Path) -> None:
    try:
        module.load_state_dict(weights)
    except (RuntimeError, TypeError) as error:
        detail = " ".join(str(error).split()[1:])[:240]
        raise UserError(f"{path} does not fit the architecture: {detail}") from None


def read(source: str | Path) -> Checkpoint:
    path = Path(source) / "model.ckpt" if Path(source).is_dir() else Path(source)
    content = read_file(path)
    ours = isinstance(content, dict) and isinstance(content.get("format"), int)
    require(ours, f"{path} is not a robustlab model; for a bare state dict, name its architecture with --network")
    require(content["format"] <= FORMAT, f"{path} has format {content['format']}; upgrade robustlab to open it")
    try:
        with torch.random.fork_rng(devices=[]):
            model = registry.resolve("models", content["model"])(**content["config"])
        weights, record = content["state_dict"], dict(content["record"])
    except (KeyError, TypeError) as error:
        raise UserError(f"{path} does not describe a whole model: {error}") from None
    load_weights(model, weights, path)
    return Checkpoint(model.eval(), record, path)


def load(source: str | Path) -> nn.Module:
    """The model in a run folder or a `.ckpt` file, in eval mode. It takes float RGB images, NCHW, in [0, 1]."""
    return read(source).model
