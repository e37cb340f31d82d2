"""`robustlab predict`."""

import json
from functools import partial
from pathlib import Path
from typing import Any

import torch

import robustlab
from robustlab.attacks.core.checks import check_logits
from robustlab.data.images import as_float, fit_image, image_files, read_image
from robustlab.models.loading import load
from robustlab.models.pipeline import is_composite
from robustlab.runtime.commands import PlainParser
from robustlab.runtime.errors import require
from robustlab.runtime.registry import import_modules

BATCH = 256


def _explain(model: Any, images: torch.Tensor) -> list[dict[str, Any]]:
    if is_composite(model):
        return model.explain(images)
    check_logits(logits := model(images), torch.zeros(len(images), dtype=torch.long))
    best = logits.softmax(1).max(1)
    names = getattr(model, "class_names", range(logits.shape[1]))
    return [{"class": str(names[c]), "probability": float(p)} for p, c in zip(*best, strict=True)]


def _lines(model: Any, path: Path, answer: dict[str, Any]) -> str:
    reasons = model.in_words(answer) if hasattr(model, "in_words") else []
    return "\n  ".join([f"{path}: {answer['class']} ({answer['probability']:.1%})", *reasons])


def main(argv: list[str]) -> None:
    """Parse the flags, and print each image's class."""
    parser = PlainParser("robustlab predict")
    parser.add_argument("run")
    parser.add_argument("images", type=Path, nargs="+")
    parser.add_argument("--json", action="store_true", help="Print one JSON object a line.")
    parser.add_argument("--certificate", metavar="SPEC", help="Answer as this certificate's classifier, with proofs.")
    parser.add_argument("--import", action="append", default=[], dest="modules", metavar="MODULE")
    flags = parser.parse_intermixed_args(argv)
    import_modules(flags.modules)
    model: Any = load(flags.run)
    preprocessing = getattr(model, "preprocessing", None)
    fit = preprocessing.of_pixels if preprocessing else partial(fit_image, shape=getattr(model, "shape", (3, 32, 32)))
    paths = [path for given in flags.images for path in (image_files(given) if given.is_dir() else [given])]
    require(paths, f"there are no images in {flags.images[0]}")
    size = BATCH // 16 if preprocessing else BATCH
    for first in range(0, len(paths), size):
        batch = paths[first : first + size]
        images = torch.stack([torch.from_numpy(fit(read_image(path))) for path in batch])
        if flags.certificate and not first:
            model = robustlab.certified_classifier(model, flags.certificate, images.shape[1:])
        with torch.no_grad():
            answers = model.explain(as_float(images)) if flags.certificate else _explain(model, as_float(images))
        for path, answer in zip(batch, answers, strict=True):
            print(json.dumps({"image": str(path), **answer}) if flags.json else _lines(model, path, answer))
