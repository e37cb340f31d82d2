"""`strong` and AutoAttack on defences that only hide their gradients, beside an attack made by hand for each.

    python -m benchmarks.defences [--images 50] [--only REGEX]

The networks are small, undefended, and trained on drawn signs, so the figures are synthetic.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import torch
from pyautoattack import AutoAttack
from torch import Tensor

import robustlab
from benchmarks.case import report
from benchmarks.hidden_gradients import Defence, accuracy, attack_by_hand, catalogue, train_small_networks
from datamodules import DrawnSigns
from robustlab.data.images import as_float
from robustlab.runtime.errors import FOREIGN_FAULTS

BUDGETS = ("linf", 8 / 255), ("l2", 1.0)
HEADER = ["Defence", "L-inf, 8/255: by hand", "strong", "AutoAttack", "L2, 1.0: by hand", "strong", "AutoAttack"]


def under_autoattack(defence: Defence, images: Tensor, labels: Tensor, norm: str, eps: float) -> str:
    """With the version for random models where that applies. It cannot run on a model that has no gradient at all."""
    version = "rand" if defence.draws > 1 else "standard"
    suite = AutoAttack(defence.model, eps=eps, norm=norm.capitalize(), version=version, device="cpu", seed=0)
    try:
        attacked = suite.run_standard_evaluation(images, labels, batch_size=250)[0]
    except FOREIGN_FAULTS:
        return "error"
    return f"{accuracy(defence, images, attacked, labels):.0f}"


def rows(count: int, only: str) -> Iterator[list[str]]:
    """One for each defence."""
    (data := DrawnSigns(1200, 12, count)).setup()
    nets = train_small_networks(as_float(data.train.images), data.train.labels, data.class_names)
    images, labels = as_float(data.test.images), data.test.labels
    for name, make in catalogue(nets, images).items():
        if re.search(only, name):
            torch.manual_seed(0)
            (defence := make()).model.eval()
            cells = [name]
            for norm, eps in BUDGETS:
                ours = robustlab.attack(defence.model, images, labels, f"strong:norm={norm},eps={eps}")
                both = attack_by_hand(defence, images, labels, norm, eps), ours
                cells += [f"{accuracy(defence, images, attacked, labels):.0f}" for attacked in both]
                cells.append(under_autoattack(defence, images, labels, norm, eps))
            yield cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=50)
    parser.add_argument("--only", default="")
    parser.add_argument("--out", type=Path, help="Also write the table to this CSV file.")
    flags = parser.parse_args()
    report(HEADER, rows(flags.images, flags.only), flags.out)


if __name__ == "__main__":
    main()
