"""An epoch of 10-step PGD training beside a plain torchattacks loop: the same model, images and batches.

    python -m benchmarks.pgd_training RUN --limit 1280 --batch 128
    python -m benchmarks.pgd_training timm:resnet18.a1_in1k --data.name imagenette --limit 32 --batch 16

Every flag of `evaluate.py` that picks the model, the images or the device works here too.
"""

import argparse
import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from torch import nn

import robustlab
from benchmarks.case import report, timed
from benchmarks.training import pgd_10_loop
from benchmarks.verdicts import model_and_images
from robustlab.data.batches import Batches
from robustlab.data.split import Split
from robustlab.runs.devices import TrainerOptions
from robustlab.runs.session import quiet_lightning
from robustlab.runtime.lightning import pl
from robustlab.training.settings import Schedule

HEADER = ["Images", "Trainer's precision", "Seconds, ours", "Seconds, torchattacks loop", "Speed"]


def rows(model: nn.Module, data: Split, plan: Schedule) -> Iterator[list[str]]:
    """In the precision that `train.py` picks here, and in that of a bare Trainer."""
    device, quiet = data.images.device, dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)

    def fresh() -> nn.Module:
        return copy.deepcopy(model).requires_grad_(True)

    def ours(**options: Any) -> None:
        attack = "pgd:eps=8/255,step=2/255,steps=10"
        module = robustlab.Classifier(fresh(), attack=attack, ramp=0, rate=plan.rate, augment=plan.augment)
        trainer = pl.Trainer(accelerator=device.type, devices=1, max_epochs=1, enable_model_summary=False, **options)
        trainer.fit(module, Batches(data, plan.batch_size, train=True))

    theirs = timed(lambda: pgd_10_loop(fresh(), data, plan, device.type))[1]
    for precision in dict.fromkeys([TrainerOptions().precision_on(device), "32-true"]):
        seconds = timed(lambda: ours(precision=precision, **quiet))[1]  # noqa: B023
        yield [f"{len(data):,}", precision, f"{seconds:.3g}", f"{theirs:.3g}", f"{theirs / seconds:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--out", type=Path, help="Also write the table to this CSV file.")
    options, rest = parser.parse_known_args()
    model, images, labels = model_and_images(options.checkpoint, rest)
    with quiet_lightning():
        plan = Schedule(epochs=1, batch_size=options.batch, rate=1e-4)
        report(HEADER, rows(model, Split(images, labels), plan), options.out)


if __name__ == "__main__":
    main()
