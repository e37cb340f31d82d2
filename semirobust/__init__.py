"""Subnetwork robustness: freeze a robust front, train the back, and measure how much robustness carries over."""

from typing import TYPE_CHECKING

from robustlab.runtime.exports import lazily

__all__ = ["Subnetwork", "block_edges", "cut_network", "joined", "with_classes"]

if TYPE_CHECKING:
    from semirobust.model.cut import block_edges, cut_network
    from semirobust.training.subnetwork import Subnetwork
    from semirobust.training.trials import joined
    from semirobust.transfer import with_classes
else:
    __getattr__ = lazily(
        __name__,
        {
            "Subnetwork": "training.subnetwork",
            "joined": "training.trials",
            "block_edges": "model.cut",
            "cut_network": "model.cut",
            "with_classes": "transfer",
        },
    )
