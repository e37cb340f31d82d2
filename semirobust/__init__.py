"""Subnetwork robustness: freeze a robust front, train the back, and measure how much robustness carries over."""

from typing import TYPE_CHECKING

from robustlab.runtime.exports import lazily

__all__ = ["Subnetwork", "cut_network", "joined"]

if TYPE_CHECKING:
    from semirobust.model.cut import cut_network
    from semirobust.training.subnetwork import Subnetwork
    from semirobust.training.trials import joined
else:
    __getattr__ = lazily(
        __name__, {"Subnetwork": "training.subnetwork", "joined": "training.trials", "cut_network": "model.cut"}
    )
