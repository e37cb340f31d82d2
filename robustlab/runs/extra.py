"""Extra or generated training images, from a file or from another data set."""

import zipfile
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from robustlab.data.images import as_bytes
from robustlab.data.split import Data, Split
from robustlab.runs.options import open_data
from robustlab.runtime import registry
from robustlab.runtime.errors import UserError, require
from robustlab.runtime.progress import say
from robustlab.runtime.text import plain_name

IMAGE_NAMES, LABEL_NAMES = ("image", "images", "x", "data", "arr_0"), ("label", "labels", "y", "targets", "arr_1")


def extra_file(source: str | None) -> Path | None:
    """The file that an `extra` setting names, unless it names a data set."""
    return None if not source or source in registry.names("datamodules") else Path(source)


def read_extra(source: str, data: Data) -> Split:
    """The images of `source` with the class numbers of `data`, less any that are among its validation or test ones."""
    extra = _from_file(path, data) if (path := extra_file(source)) else _from_data_set(source, data)
    shapes = tuple(extra.images.shape[1:]), tuple(data.train.images.shape[1:])
    require(shapes[0] == shapes[1], f"{source} has images of shape {shapes[0]}, but the training ones have {shapes[1]}")
    held = {hash(image.tobytes()) for image in chain(*(as_bytes(s.images).numpy() for s in (data.val, data.test)))}
    new = torch.tensor([hash(image.tobytes()) not in held for image in extra.images.numpy()], dtype=torch.bool)
    require(new.any(), f"{source} has no images to train on")
    if not new.all():
        say(f"Note: left out {int((~new).sum()):,} images of {source} that are validation or test images")
    return extra if new.all() else extra[new]


def _from_data_set(name: str, data: Data) -> Split:
    other, numbers = open_data({"name": name}), {plain_name(each): n for n, each in enumerate(data.class_names)}
    labels = torch.tensor([numbers.get(plain_name(each), -1) for each in other.class_names])[other.train.labels]
    require((labels >= 0).any(), f"{name} has none of these classes")
    return Split(as_bytes(other.train.images), labels)[labels >= 0]


def _from_file(path: Path, data: Data) -> Split:
    require(path.is_file(), f"{path}: no such file of extra images")
    require(zipfile.is_zipfile(path), f"{path} is not an .npz file; write one with np.savez(file, image=, label=)")
    try:
        with np.load(path) as file:
            arrays = {key.lower(): key for key in file.files}
            keys = [next((arrays[n] for n in names if n in arrays), None) for names in (IMAGE_NAMES, LABEL_NAMES)]
            require(all(keys), f"{path} needs arrays called image and label, not {', '.join(file.files[:4])}")
            images, labels = (torch.from_numpy(file[str(key)]) for key in keys)
    except (ValueError, TypeError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} does not hold plain arrays of numbers: {error}") from None
    images, labels = (
        images[..., None] if images.ndim == 3 else images,
        labels.squeeze(1) if labels.ndim == 2 else labels,
    )
    require(images.ndim == 4 and labels.shape == images.shape[:1], f"{path} needs one class number for each image")
    known = ((labels >= 0) & (labels < len(data.class_names)) & (labels == labels.long())).all()
    require(known, f"{path}: labels must be class numbers from 0 to {len(data.class_names) - 1}")
    unit = images.is_floating_point() and bool(((images >= 0) & (images <= 1)).all())
    require(images.dtype == torch.uint8 or unit, f"{path}: pixels must be uint8, or floats in [0, 1]")
    images = images if images.shape[1:] == data.train.images.shape[1:] else images.permute(0, 3, 1, 2)
    return Split(as_bytes(images), labels.long())
