"""From the name of a model and of some images to the two of them, fitted to each other."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import torch

from robustlab.attacks.core.guard import frozen
from robustlab.attacks.probing.calling import Caller
from robustlab.data.images import as_float
from robustlab.data.preprocessing import Preprocessing
from robustlab.data.split import Data, Split
from robustlab.models import checkpoint
from robustlab.models.checkpoint import Checkpoint
from robustlab.models.hubs import is_hub_name
from robustlab.models.loading import is_ours, open_model
from robustlab.models.outside import Architecture, Outside, preprocessing_for
from robustlab.models.pipeline import is_composite
from robustlab.runs import classes
from robustlab.runs.options import data_options, new_data
from robustlab.runs.recipes import merged
from robustlab.runs.reporting import Subject
from robustlab.runtime import registry
from robustlab.runtime.errors import FOREIGN_FAULTS, UserError, require


@dataclass
class Images:
    """Which images to score, and how their classes meet the model's.

    Args:
        images: Score this folder of images in place of the data set's test images.
        label: The class of every image in that folder, if it has no class folders.
        classes: A file that gives each class's output, where neither names nor order do.
        among: With fewer classes than outputs: whether an answer is chosen among all the `model`'s outputs, or only
            among the `data`'s classes, which is easier.
    """

    images: Path | None = None
    label: str | None = None
    classes: Path | None = None
    among: Literal["model", "data"] = "model"


def record_of(source: str | Path, architecture: Architecture) -> dict[str, Any]:
    """What a run of ours recorded about its data and evaluation. Other models have no record."""
    if not is_ours(source, architecture):
        return {}
    content = checkpoint.read_file(checkpoint.file_of(source))  # quicker than building the model
    record = content.get("record") if isinstance(content, dict) else None
    return record if isinstance(record, dict) else checkpoint.read(source).record


def open_subject(
    source: str | Path,
    architecture: Architecture,
    data: Mapping[str, Any],
    images: Images,
    surrogate: str | Path | None = None,
    with_training_images: bool = True,
) -> Subject:
    """The model and its images. `data` holds changes to the data options that a run of ours recorded."""
    require(images.images or not images.label, "--label goes with --images")
    ours = is_ours(source, architecture)
    opened = open_model(source, architecture) if ours or is_hub_name(source) else None
    options = dict(opened.record.get("data", {})) if opened else {}
    if images.images:
        options = {"name": "folder", "root": images.images, "label": images.label}
    options = merged({"data": options}, {"data": data})["data"]
    if opened and ours and options.get("name") == "folder":
        options = {"channels": opened.model.shape[0], "size": opened.model.shape[1]} | options
    preprocessing = None if ours else opened.model.preprocessing if opened else preprocessing_for(architecture)
    preprocessing = None if "size" in data else preprocessing
    dataset = _read(data_options(options), preprocessing, test_only=not (ours and with_training_images))
    notes = [] if ours or preprocessing else _resizing(dataset, chosen="size" in data)
    opened = opened or open_model(source, architecture, dataset.test.images.shape[1:], len(dataset.class_names))
    subject = Subject(opened, dataset, [*notes, *getattr(opened.model, "notes", [])])
    _match_classes(subject, images)
    if surrogate:
        _add_surrogate(subject, str(surrogate))
    return subject


def _read(options: dict[str, Any], preprocessing: Preprocessing | None, test_only: bool) -> Data:
    data: Any = new_data(options)
    data.preprocessing, data.test_only = preprocessing, test_only
    data.setup()
    if preprocessing and not getattr(data, "preprocessed", False):  # it holds pixels, and reads no files
        data.test = preprocessing.of_split(data.test)
        data.subsets = {name: preprocessing.of_split(split) for name, split in data.subsets.items()}
    return data


def _resizing(data: Data, chosen: bool) -> list[str]:
    """Bare weights do not say what size of image they were trained on, so a folder is resized only when asked."""
    side = data.test.images.shape[2]
    other = sorted(getattr(data, "original_sizes", set()) - {(side, side)})
    if not other:
        return []
    sizes = "x".join(map(str, other[0])) + " and other sizes" * (len(other) > 1)
    ask = f"the images are {sizes}; give the side that the model was trained on as --data.size"
    require(chosen or data.describe()["name"] != "folder", ask)
    return [f"The images were resized from {sizes} to {side}x{side}, without cropping."]


def _count_outputs(subject: Subject) -> int:
    model, probe = subject.source.model, as_float(subject.data.test.images[:2])
    try:
        with frozen(model):
            return Caller(model, probe, torch.zeros(len(probe), dtype=torch.long)).logits.shape[1]
    except UserError:
        raise
    except FOREIGN_FAULTS as error:
        shape, cause = "x".join(map(str, probe.shape[1:])), " ".join(str(error).split())[:200]
        raise UserError(f"the model fails on {shape} images ({cause}); set --data.size or --data.channels") from None


def _match_classes(subject: Subject, choice: Images) -> None:
    """Number the data's classes as the model does, and leave out those that it lacks."""
    model, data = subject.source.model, subject.data
    names, outside = getattr(model, "class_names", None), isinstance(model, Outside)
    outputs = _count_outputs(subject) if outside or not names else len(names)
    names = names if names and len(names) == outputs else None
    if choice.classes:
        numbers = classes.from_file(choice.classes, data.class_names, names, outputs)
    elif outside:
        numbers, note = classes.for_outside_model(data.class_names, names, outputs)
        subject.notes += [note] if note else []
    else:
        numbers = classes.by_name(data.class_names, names or [])
    kept = {number: name for number, name in zip(numbers, data.class_names, strict=True) if number is not None}
    example = f"the model has {', '.join((names or [])[:4])}, ... and the data {', '.join(data.class_names[:4])}, ..."
    require(kept, f"the data have none of the model's classes: {example}")
    counts = data.test.labels.bincount(minlength=len(numbers)).tolist()
    if lost := [
        f"{n} ({count})" for n, number, count in zip(data.class_names, numbers, counts, strict=True) if number is None
    ]:
        subject.notes.append(
            f"Left out, with their numbers of images, the classes that the model lacks: {', '.join(lost)}."
        )
    names = names or [kept.get(number, f"output {number}") for number in range(outputs)]
    if choice.among == "data":
        require(not is_composite(model) and len(kept) > 1, "--among data needs one network, and two or more classes")
        order = sorted(kept)
        numbers, names = [None if n is None else order.index(n) for n in numbers], [names[n] for n in order]
        subject.source = replace(subject.source, model=classes.AmongOwn(model, order, names))
    if len(kept) < outputs:
        among = "those alone" if choice.among == "data" else f"all {outputs} outputs"
        subject.notes.append(f"The images are of {len(kept)} classes, and the model chooses among {among}.")
    if outside:
        subject.source.model.class_names = names
    _renumber(data, torch.tensor([-1 if number is None else number for number in numbers]), names)


def _renumber(data: Data, numbers: torch.Tensor, class_names: list[str]) -> None:
    def renumbered(split: Split) -> Split:
        labels = numbers[split.labels]
        whole = replace(split, labels=labels)
        return whole if (labels >= 0).all() else whole[labels >= 0]  # a streamed split stays on disk

    data.train, data.val, data.test = map(renumbered, (data.train, data.val, data.test))
    data.subsets = {name: kept for name, split in data.subsets.items() if len(kept := renumbered(split))}
    data.class_names = class_names


def _add_surrogate(subject: Subject, name: str) -> None:
    """A registered function that is given the model and returns its surrogate, or another model."""
    if name in registry.names("surrogates"):
        subject.surrogate, subject.surrogate_id = registry.resolve("surrogates", name)(subject.source.model), name
        return
    require(is_hub_name(name) or Path(name).exists(), f"--surrogate {name} is neither a model nor a registered name")
    other: Checkpoint = open_model(name, Architecture())
    subject.surrogate, subject.surrogate_id = other.model, other.digest()
