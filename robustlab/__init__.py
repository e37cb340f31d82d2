"""Adversarial robustness in PyTorch Lightning. Exports load on first use, because importing torch takes seconds."""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "attack": "robustlab.attacks.core.engine",
    "evaluate": "robustlab.evaluation.api",
    "load": "robustlab.models.checkpoint",
    "register": "robustlab.runtime.registry",
    "RobustAccuracy": "robustlab.callbacks.robust_accuracy",
    "BestRobustCheckpoint": "robustlab.callbacks.best_checkpoint",
    "ExampleGallery": "robustlab.callbacks.gallery",
    "FrozenFrontCheck": "robustlab.callbacks.frozen_front",
    "UserError": "robustlab.runtime.errors",
}
__all__ = list(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'robustlab' has no attribute {name!r}")
    return getattr(import_module(_EXPORTS[name]), name)
