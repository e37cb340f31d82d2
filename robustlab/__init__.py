"""Adversarial robustness in PyTorch Lightning: attack any classifier, train robust ones, and report the figures."""

from typing import TYPE_CHECKING

from robustlab.runtime.exports import lazily

__all__ = [
    "Augment",
    "BestRobustCheckpoint",
    "Classifier",
    "ExampleGallery",
    "FrozenFrontCheck",
    "Results",
    "RobustAccuracy",
    "Split",
    "TrainerOptions",
    "UserError",
    "WandbOptions",
    "WeightAveraging",
    "adversarial_loss",
    "attack",
    "certified_classifier",
    "evaluate",
    "evaluate_run",
    "load",
    "register",
    "train_run",
]

if TYPE_CHECKING:
    from robustlab.attacks.engine import attack
    from robustlab.callbacks.averaging import WeightAveraging
    from robustlab.callbacks.best_checkpoint import BestRobustCheckpoint
    from robustlab.callbacks.frozen_front import FrozenFrontCheck
    from robustlab.callbacks.gallery import ExampleGallery
    from robustlab.callbacks.robust_accuracy import RobustAccuracy
    from robustlab.certificates.api import certified_classifier
    from robustlab.data.split import Split
    from robustlab.evaluation.api import evaluate
    from robustlab.evaluation.results import Results
    from robustlab.models.loading import load
    from robustlab.runs.devices import TrainerOptions
    from robustlab.runs.evaluating import evaluate_run
    from robustlab.runs.tracking import WandbOptions
    from robustlab.runs.training import train_run
    from robustlab.runtime.errors import UserError
    from robustlab.runtime.registry import register
    from robustlab.training.augment import Augment
    from robustlab.training.classifier import Classifier
    from robustlab.training.objectives import adversarial_loss
else:
    __getattr__ = lazily(
        __name__,
        {
            "attack": "attacks.engine",
            "certified_classifier": "certificates.api",
            "evaluate": "evaluation.api",
            "Results": "evaluation.results",
            "load": "models.loading",
            "register": "runtime.registry",
            "UserError": "runtime.errors",
            "Classifier": "training.classifier",
            "Augment": "training.augment",
            "adversarial_loss": "training.objectives",
            "RobustAccuracy": "callbacks.robust_accuracy",
            "BestRobustCheckpoint": "callbacks.best_checkpoint",
            "ExampleGallery": "callbacks.gallery",
            "FrozenFrontCheck": "callbacks.frozen_front",
            "WeightAveraging": "callbacks.averaging",
            "train_run": "runs.training",
            "evaluate_run": "runs.evaluating",
            "TrainerOptions": "runs.devices",
            "WandbOptions": "runs.tracking",
            "Split": "data.split",
        },
    )
