"""`distance` beside the FMN of Foolbox and adversarial-library, and its curve beside `strong`.

    python -m benchmarks.distances FILE --network ... --images DIR --limit 100 [--steps 100] [--radii 0.1 0.2 0.3]

Every flag of `evaluate.py` that picks the model, the images or the device works here too.
"""

import argparse
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import torch
from torch import Tensor, nn

import robustlab
from benchmarks.case import report, timed
from benchmarks.verdicts import model_and_images
from robustlab.attacks.core.spaces import Metric, size_of
from robustlab.runtime.text import number

ORDERS: dict[Metric, float] = {"linf": torch.inf, "l2": 2, "l1": 1, "l0": 0}
HEADER = ["Norm", "distance", "adversarial-library", "Foolbox", "Its curve / strong"]


def of_adversarial_library(model: nn.Module, images: Tensor, labels: Tensor, norm: Metric, steps: int) -> Tensor:
    """With the step size that FMN's authors give for each norm."""
    sys.modules.setdefault("visdom", Mock())  # it imports this plotting library, which FMN does not use
    from adv_lib.attacks import fmn

    return fmn(model, images, labels, ORDERS[norm], False, steps, 10 if norm == "linf" else 1)


def of_foolbox(model: nn.Module, images: Tensor, labels: Tensor, norm: Metric, steps: int) -> Tensor:
    """With its default step size."""
    import foolbox

    attack = getattr(foolbox.attacks, f"{'LInf' if norm == 'linf' else norm.upper()}FMNAttack")(steps=steps)
    return attack.run(foolbox.PyTorchModel(model, (0, 1), images.device), images, labels)


def rows(model: nn.Module, images: Tensor, labels: Tensor, options: argparse.Namespace) -> Iterator[list[str]]:
    """For each norm the medians and times, and in L-inf the accuracy at each radius."""
    given = model.requires_grad_(False), images, labels

    def sizes(attacked: Tensor, norm: Metric) -> Tensor:
        return size_of(attacked - images, norm).where(model(attacked).argmax(1) != labels, torch.inf)

    for norm in ORDERS:
        attacks = {"ours": partial(robustlab.attack, *given, f"distance:norm={norm},{options.ours}")}
        attacks |= {
            peer.__name__[3:]: partial(peer, *given, norm, options.steps)
            for peer in (of_adversarial_library, of_foolbox)
        }
        results = {name: timed(attack) for name, attack in attacks.items()}
        medians = ((float(sizes(found, norm).median()), seconds) for found, seconds in results.values())
        cells, curve = [f"{median:.4g}, {seconds:.1f} s".replace("inf", "none") for median, seconds in medians], []
        for radius in options.radii if norm == "linf" else []:
            strong = robustlab.evaluate(model, (images, labels), [f"strong:eps={radius}"]).rows[0]["robust"]
            ours = (sizes(results["ours"][0], norm) > number(radius)).float().mean()
            curve.append(f"{100 * ours:.0f} / {100 * strong:.0f} at {radius}")
        yield [norm, *cells, ", ".join(curve)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("--steps", type=int, default=100, help="Of FMN.")
    parser.add_argument("--ours", default="", help="Further options for distance, such as steps=200.")
    parser.add_argument("--radii", nargs="*", default=[])
    parser.add_argument("--out", type=Path, help="Also write the table to this CSV file.")
    options, rest = parser.parse_known_args()
    report(HEADER, rows(*model_and_images(options.checkpoint, rest), options), options.out)


if __name__ == "__main__":
    main()
