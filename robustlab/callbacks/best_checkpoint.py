"""Keeping the checkpoint with the best robust accuracy."""

from typing import Any

from pytorch_lightning.callbacks import ModelCheckpoint


class BestRobustCheckpoint(ModelCheckpoint):
    """Keeps the weights with the best validation accuracy under all of `RobustAccuracy`'s adaptive attacks together.

    Args:
        model: `pipeline` for a KEMLP pipeline.
        options: Any of `ModelCheckpoint`'s, such as `dirpath`.
    """

    def __init__(self, model: str = "main", **options: Any) -> None:
        super().__init__(
            **{"filename": "best-robust", **options}, monitor=f"val/worst-case/all/{model}/robust", mode="max"
        )
