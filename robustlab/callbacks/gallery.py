"""Pictures of attacked images during training."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from robustlab.callbacks.robust_accuracy import RobustAccuracy
from robustlab.evaluation.battery import Item
from robustlab.evaluation.outcome import EXAMPLES
from robustlab.evaluation.results import Results
from robustlab.report.pictures import galleries
from robustlab.runtime.files import atomic


class ExampleGallery(RobustAccuracy):
    """Shows a few images clean and attacked: in `examples/` under the Trainer's root folder, and in a W&B logger."""

    def __init__(self, attacks: Iterable[Item] | None = None, **options: Any) -> None:
        super().__init__(attacks, **{"limit": EXAMPLES, **options})

    def report(self, module: pl.LightningModule, results: Results, prefix: str) -> None:
        if not module.trainer.is_global_zero or not (pictures := galleries(results)):
            return
        for caption, picture in pictures.items():
            name = re.sub(r"[^\w.-]+", "_", f"{prefix}-{module.global_step}-{caption}").strip("_")
            with atomic(Path(module.trainer.default_root_dir, "examples", f"{name}.png")) as file:
                picture.save(file, "PNG")
        for logger in module.loggers:
            if hasattr(logger, "log_image"):
                logger.log_image(f"{prefix}/examples", list(pictures.values()), caption=list(pictures))
