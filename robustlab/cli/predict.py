"""`robustlab predict`."""

import json
from pathlib import Path
from typing import Any

import torch

from robustlab.attacks.core.checks import check_logits
from robustlab.cli.usage import PlainParser
from robustlab.data.images import as_float, fit_image, image_files, read_image
from robustlab.models import checkpoint
from robustlab.models.pipeline import is_composite
from robustlab.runtime.errors import require
from robustlab.runtime.registry import import_modules

BATCH = 256


def _explain(model: Any, images: torch.Tensor) -> list[dict[str, Any]]:
    if is_composite(model):
        return model.explain(images)
    check_logits(logits := model(images), torch.zeros(len(images), dtype=torch.long))
    best = logits.softmax(1).max(1)
    return [{"class": model.class_names[c], "probability": float(p)} for p, c in zip(*best, strict=True)]


def _lines(path: Path, answer: dict[str, Any]) -> str:
    lines = [f"{path}: {answer['class']} ({answer['probability']:.1%})"]
    if "main" in answer:
        lines.append(f"  main model: {answer['main']} ({answer['main_probability']:.1%})")
        lines += [f"  {stance}: {rule}" for stance in ("agreed", "overruled", "objected") for rule in answer[stance]]
        flips = "more than there are" if answer["flips"] is None else answer["flips"]
        lines.append(f"  sensors that must flip to change it: {flips}")
    return "\n".join(lines)


def main(argv: list[str]) -> None:
    parser = PlainParser("robustlab predict")
    parser.add_argument("run")
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--json", action="store_true", help="Print one JSON object a line.")
    parser.add_argument("--import", action="append", default=[], dest="modules", metavar="MODULE")
    flags = parser.parse_intermixed_args(argv)
    import_modules(flags.modules)
    model = checkpoint.read(flags.run).model
    paths = [path for given in flags.images for path in (image_files(given) if given.is_dir() else [given])]
    require(paths, f"there are no images in {flags.images[0]}")
    for first in range(0, len(paths), BATCH):
        batch = paths[first : first + BATCH]
        images = torch.stack([torch.from_numpy(fit_image(read_image(path), model.shape)) for path in batch])
        with torch.no_grad():
            answers = _explain(model, as_float(images))
        for path, answer in zip(batch, answers, strict=True):
            print(json.dumps({"image": str(path), **answer}) if flags.json else _lines(path, answer))
