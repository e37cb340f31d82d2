"""From the flags of `evaluate` to the model, the images and the attacks that they name."""

from dataclasses import replace
from pathlib import Path

import torch
from jsonargparse import Namespace

from robustlab.cli.flags import Parser, open_data, peek
from robustlab.data.split import Data, Split
from robustlab.evaluation.battery import choose, entries_of
from robustlab.evaluation.settings import Settings
from robustlab.models import checkpoint
from robustlab.models.outside import read_outside
from robustlab.runs.devices import TrainerOptions
from robustlab.runs.tracking import WandbOptions
from robustlab.runtime.errors import require
from robustlab.runtime.progress import say
from robustlab.runtime.text import plain_name


def _parser() -> Parser:
    parser = Parser("evaluate RUN_DIR|FILE.ckpt")
    parser.add_argument("--battery", help="A battery's name or file; by default the one that the run closed with.")
    parser.add_argument("--attack", action="append", metavar="SPEC", help="Such as pgd:eps=8/255. May be repeated.")
    parser.add_argument("--threat", help="For --attack; adaptive by default.")
    parser.add_argument("--out", type=Path | None, help="By default a new folder under the run's evaluations/.")
    parser.add_argument("--images", type=Path | None, help="Score this folder of images in place of the test set.")
    parser.add_argument("--label", help="The class of every image in --images, if it has no class folders.")
    parser.add_argument("--network", help="The architecture of a bare state dict or safetensors file.")
    parser.add_argument("--width", type=int | None, help="That network's width, if not its usual one.")
    parser.add_argument("--mean", type=float, nargs="+", help="The mean that network expects subtracted; 0 if none.")
    parser.add_argument("--std", type=float, nargs="+", help="The deviation that it expects divided out; 1 if none.")
    parser.add_class_arguments(Settings, instantiate=False)
    parser.add_argument("--trainer", type=TrainerOptions)
    parser.add_argument("--wandb", type=WandbOptions)
    return parser


def _keep_own_classes(data: Data, class_names: list[str]) -> None:
    """Drop the images of classes that the model lacks, and number the rest as the model does."""
    own = {plain_name(name): number for number, name in enumerate(class_names)}
    numbers = torch.tensor([own.get(plain_name(name), -1) for name in data.class_names])
    example = f"the model has {', '.join(class_names[:4])}, ... and the data {', '.join(data.class_names[:4])}, ..."
    require((numbers >= 0).any(), f"the data have none of the model's classes: {example}")
    if not ((numbers >= 0).all() and len(numbers) == len(own)):
        say(f"Scoring {int((numbers >= 0).sum())} classes: the model has {len(own)} and the data {len(numbers)}")

    def renumbered(split: Split) -> Split:
        labels = numbers[split.labels]
        whole = replace(split, labels=labels)
        return whole if (labels >= 0).all() else whole[labels >= 0]  # a streamed split stays on disk

    data.train, data.val, data.test = map(renumbered, (data.train, data.val, data.test))
    data.subsets = {name: kept for name, split in data.subsets.items() if len(kept := renumbered(split))}
    data.class_names = class_names


def open_checkpoint(path: Path, argv: list[str]) -> tuple[checkpoint.Checkpoint, Data, Namespace]:
    """The model, its data and the flags. What the checkpoint recorded is the default for each flag."""
    source = None if peek(argv, "--network") else checkpoint.read(path)
    record, parser = source.record if source else {}, _parser()
    recorded = record.get("data", {})
    if images := peek(argv, "--images"):
        recorded = {"name": "folder", "root": images[-1], "label": next(iter(peek(argv, "--label")), None)}
        recorded |= {"channels": source.model.shape[0], "size": source.model.shape[1]} if source else {}
    settings = record.get("evaluation", {}).get("settings", {})
    # Only these: a downloaded checkpoint must not choose where results are written or sent.
    defaults = {name: settings[name] for name in ("limit", "seed", "pi", "calls") if name in settings}
    defaults["data"] = parser.add_data(recorded, argv)
    flags = parser.instantiate(parser.parse_args(argv, parser.parse_object(defaults)))
    require(flags.images or not flags.label, "--label goes with --images")
    require(not source or not (flags.mean or flags.std or flags.width), "--mean, --std and --width go with --network")
    require(source or (flags.mean and flags.std), "--network needs the model's --mean and --std (0 and 1 for none)")
    if flags.battery or flags.attack or flags.threat or "evaluation" not in record:
        flags.entries = choose(flags.battery, flags.attack, flags.threat, default="standard")
    else:
        flags.entries = entries_of(record["evaluation"]["entries"])
    data, _ = open_data(flags.data)
    source = source or read_outside(path, data, flags.network, flags.width, flags.mean, flags.std)
    _keep_own_classes(data, source.model.class_names)
    if flags.images:
        data.subsets = {entry.images: data.test for entry in flags.entries if entry.images}
    return source, data, flags
