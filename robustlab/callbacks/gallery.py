"""Pictures of attacked images during training."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from torch import nn

from robustlab.attacks.prepared import CALLS
from robustlab.callbacks.robust_accuracy import RobustAccuracy, own_model
from robustlab.evaluation.battery import Item
from robustlab.evaluation.outcome import EXAMPLES
from robustlab.evaluation.results import Results
from robustlab.report.gallery import galleries
from robustlab.runtime.files import atomic
from robustlab.runtime.lightning import pl


class ExampleGallery(RobustAccuracy):
    """Shows a few images clean and attacked: in `examples/` under the Trainer's root folder, and in a W&B logger.

    The arguments are those of `RobustAccuracy`.

    Example:
        >>> L.Trainer(callbacks=[robustlab.ExampleGallery(["pgd:eps=8/255"])])
    """

    def __init__(
        self,
        attacks: Iterable[Item] | None = None,
        *,
        battery: str | Path | None = None,
        threat: str | None = None,
        model: Callable[[Any], nn.Module] = own_model,
        limit: int | None = EXAMPLES,
        seed: int = 0,
        batch_size: int | None = None,
        calls: int = CALLS,
    ) -> None:
        options: dict[str, Any] = {"limit": limit, "seed": seed, "batch_size": batch_size, "calls": calls}
        super().__init__(attacks, battery=battery, threat=threat, model=model, **options)

    def report(self, module: pl.LightningModule, results: Results, prefix: str) -> None:
        if not module.trainer.is_global_zero or not (pictures := galleries(results)):
            return
        for gallery in pictures:
            name = re.sub(r"[^\w.-]+", "_", f"{prefix}-{module.global_step}-{gallery.title}").strip("_")
            with atomic(Path(module.trainer.default_root_dir, "examples", f"{name}.png")) as file:
                gallery.picture.save(file, "PNG")
        for logger in module.loggers:
            if hasattr(logger, "log_image"):
                logger.log_image(
                    f"{prefix}/examples", [g.picture for g in pictures], caption=[g.caption for g in pictures]
                )
