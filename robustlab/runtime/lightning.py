"""The one place where Lightning is imported.

It is published as two packages whose classes do not mix: `lightning.pytorch` and `pytorch_lightning`. We build on the
first if the program has imported it already, and on the second otherwise. `$ROBUSTLAB_LIGHTNING` overrides that.
"""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING

from robustlab.runtime.errors import require, unknown

_FABRICS = {"lightning.pytorch": "lightning.fabric", "pytorch_lightning": "lightning_fabric"}
PACKAGE = os.environ.get("ROBUSTLAB_LIGHTNING") or next((n for n in _FABRICS if n in sys.modules), "pytorch_lightning")
if PACKAGE not in _FABRICS:
    raise unknown("ROBUSTLAB_LIGHTNING", PACKAGE, _FABRICS)

if TYPE_CHECKING:
    import lightning_fabric as fabric
    import pytorch_lightning as pl
else:
    pl, fabric = import_module(PACKAGE), import_module(_FABRICS[PACKAGE])

OTHER = next(name for name in _FABRICS if name != PACKAGE)
MIXED = (
    f"robustlab is using {PACKAGE}, but this Trainer is from {OTHER}; import {OTHER} before robustlab's classes, "
    f"or set ROBUSTLAB_LIGHTNING={OTHER}"
)
__all__ = ["MIXED", "OTHER", "fabric", "pl", "require_our_package"]


def require_our_package(trainer: object) -> None:
    """Refuse a Trainer from the other package, which would silently overlook our callbacks' and DataModules' types."""
    require(trainer is None or isinstance(trainer, pl.Trainer), MIXED)
