"""The two substitutes that the transfer threats attack in a model's place."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import nn

from robustlab.data.split import Data, Split
from robustlab.evaluation.passes import outputs
from robustlab.runs.run import Run
from robustlab.runtime.digests import digest, users_code
from robustlab.training.classifier import Classifier
from robustlab.training.settings import ClassifierSettings


def _relabelled(model: nn.Module, split: Split, device: torch.device) -> Split:
    """The same images, labelled with the model's predictions."""
    return Split(split.images, outputs(model, split, device).argmax(1))


def _plan(recorded: dict[str, Any]) -> ClassifierSettings:
    """Built field by field from the main model's plain values, so that a checkpoint cannot name a class to instantiate.

    Label smoothing is left out, because attacks on a smoothed network transfer far less well.
    """
    plain: dict[str, Any] = {
        "objective": "plain",
        "attack": None,
        "smoothing": 0,
        "start_from": None,
        "last_layer_only": False,
        "perturbation": 0,
        "extra": None,
        "validation": None,
    }
    fields, defaults = recorded | plain, ClassifierSettings()
    fields["epochs"] = fields["epochs"] or defaults.epochs
    parts = {name: type(getattr(defaults, name))(**value) for name, value in fields.items() if isinstance(value, dict)}
    return ClassifierSettings(**fields | parts)


def substitutes_key(run: Run, weights: str, data: Data) -> str:
    """A digest of all that substitutes are made from, given that of the checkpoint that they imitate."""
    return digest(weights, data.train.digest(), run.options.effects(), users_code())[:16]


def train_substitutes(run: Run, model: nn.Module, data: Data, threats: Iterable[str], key: str) -> dict[str, nn.Module]:
    """Each is the main model's architecture, trained plainly with another seed, and kept under `key`."""
    plan, substitutes = _plan(run.record["substitute"]), {}
    for threat in sorted(set(threats)):
        stage = f"substitute-{threat.removeprefix('transfer-')}-{key}"
        run.begin(stage)
        module = Classifier(plan.build(data), **plan.arguments())
        relabelled = partial(_relabelled, model, data.train, run.device)
        run.fit(stage, module, plan, (lambda: data.train) if threat == "transfer-main" else relabelled, data.val)
        substitutes[threat] = module.model
    return substitutes
