"""`model.ckpt`: one file of tensors and plain values that is enough to rebuild a model."""

import hashlib
import pickle
import re
import struct
import warnings
import zipfile
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PosixPath, PurePosixPath
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from robustlab.runtime import registry
from robustlab.runtime.digests import file_digest
from robustlab.runtime.errors import FOREIGN_FAULTS, UserError, require
from robustlab.runtime.files import atomic

FORMAT = 1
TRAINER_KEY = "robustlab"
"""In a checkpoint that a Lightning Trainer saved from one of our modules, the model's description."""


@dataclass(frozen=True)
class Checkpoint:
    """A model, and what its run recorded about the `data`, the `evaluation` and how to train a `substitute`.

    A hub's model has no file, so its `path` only says where its evaluations go.
    """

    model: Any
    record: dict[str, Any]
    path: Path

    @property
    def title(self) -> str:
        """What reports call it."""
        if not self.path.is_file():
            return self.model.config["network"]
        return self.path.resolve().parent.name if self.path.stem == "model" else self.path.name

    def digest(self) -> str:
        """Of the file, or else of the weights."""
        if self.path.is_file():
            return file_digest(self.path)
        total = hashlib.sha256()
        for tensor in self.model.state_dict().values():
            total.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
        return total.hexdigest()


def describe(model: Any) -> dict[str, Any] | None:
    """The plain values that `rebuild` takes, for a model with a registered `kind` and the `config` of its arguments."""
    if not (isinstance(getattr(model, "kind", None), str) and isinstance(getattr(model, "config", None), dict)):
        return None
    return {"format": FORMAT, "model": model.kind, "config": model.config}


def rebuild(description: Mapping[str, Any]) -> nn.Module:
    """A model of the described architecture, ready for its weights."""
    with torch.random.fork_rng(devices=[]):
        return registry.resolve("models", description["model"])(**description["config"])


def save(model: nn.Module, path: Path, record: Mapping[str, Any] | None = None) -> None:
    """Write a model that can be described, with what its run recorded."""
    description = describe(model)
    assert description
    weights = {name: tensor.detach().cpu().contiguous() for name, tensor in model.state_dict().items()}
    with atomic(path) as file:
        torch.save({**description, "state_dict": weights, "record": dict(record or {})}, file)


@cache
def _harmless_types() -> list[Any]:
    """What training scripts save beside their weights. Unpickling these only makes a value."""
    arrays = np.float64(0).__reduce__()[0], np.zeros(0).__reduce__()[0]
    homes = "numpy.core.multiarray", "numpy._core.multiarray"
    numbers = [type(np.dtype(code)) for code in "?bBhHiIlLqQefd"]
    spellings = [(function, f"{home}.{getattr(function, '__name__', '')}") for function in arrays for home in homes]
    return [Namespace, PosixPath, PurePosixPath, np.dtype, np.ndarray, *numbers, *spellings]


def program_kind(path: Path) -> str | None:
    """`TorchScript` or `torch.export` for a file that holds a program, and not just weights."""
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except zipfile.BadZipFile:
        return None
    exported = names & {"archive_format", "serialized_exported_program.json"}
    return "torch.export" if exported else "TorchScript" if "constants.pkl" in names else None


def _predates_zip(path: Path) -> bool:
    start = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)
    with path.open("rb") as file:
        return file.read(len(start)) == start


def read_file(path: Path) -> Any:
    """The tensors and plain values in a file. Nothing in it is run."""
    require(path.is_file(), f"{path}: no such checkpoint")
    if kind := program_kind(path):
        raise UserError(f"{path} is a {kind} program, and opening it could run code; if you trust it, add --trust")
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        with warnings.catch_warnings(), torch.serialization.safe_globals(_harmless_types()):
            warnings.filterwarnings("ignore", "Detected pickle protocol|TypedStorage is deprecated")
            return torch.load(path, map_location="cpu", weights_only=True)
    except (*FOREIGN_FAULTS, pickle.UnpicklingError, EOFError, struct.error, safetensors.SafetensorError) as error:
        if found := re.search(r"GLOBAL (\S+)", str(error)):
            cause = f"holds a Python object ({found[1]}), which could run code; if you trust it, add --trust"
        elif _predates_zip(path):
            cause = (
                "is in the format from before PyTorch 1.6, and opening that could run code; if you trust it, add"
                " --trust, or save it again with torch.save"
            )
        else:
            cause = "is truncated, or is not a checkpoint"
        raise UserError(f"{path} {cause}") from None


def load_weights(module: nn.Module, weights: Mapping[str, Tensor], path: Path) -> None:
    """Load all of `weights`, which came from `path`, or refuse in one line."""
    try:
        module.load_state_dict(weights)
    except (RuntimeError, TypeError) as error:
        detail = " ".join(str(error).split()[1:])[:240]
        raise UserError(f"{path} does not fit the architecture: {detail}") from None


def file_of(source: str | Path) -> Path:
    """A folder's `model.ckpt`, or else the file itself."""
    return Path(source) / "model.ckpt" if Path(source).is_dir() else Path(source)


def read(source: str | Path) -> Checkpoint:
    """A run folder's model, one of our `.ckpt` files, or one that a Trainer saved from one of our modules."""
    content = read_file(path := file_of(source))
    if isinstance(content, dict) and TRAINER_KEY in content:
        own = "holds a network of your own, so use load_from_checkpoint(path, network=...), or name it with --network"
        require(isinstance(content[TRAINER_KEY], dict), f"{path} {own}")
        saved = content.get("state_dict", {}).items()
        weights = {key.removeprefix("model."): value for key, value in saved if key.startswith("model.")}
        content = content[TRAINER_KEY] | {"state_dict": weights, "record": {}}
    ours = isinstance(content, dict) and isinstance(content.get("format"), int)
    require(ours, f"{path} is not a robustlab model; for a bare state dict, name its architecture with --network")
    require(content["format"] <= FORMAT, f"{path} has format {content['format']}; upgrade robustlab to open it")
    try:
        model = rebuild(content)
        weights, record = content["state_dict"], dict(content["record"])
    except (KeyError, TypeError) as error:
        raise UserError(f"{path} does not describe a whole model: {error}") from None
    load_weights(model, weights, path)
    return Checkpoint(model.eval(), record, path)
