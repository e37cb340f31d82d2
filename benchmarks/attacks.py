"""Our attacks beside torchattacks and pyautoattack: the same model, the same images, one process.

    python benchmarks/attacks.py RUN --limit 300 --compare strong pgd-1000 pgd-10
    python benchmarks/attacks.py FILE --network resnet20 --mean ... --std ... --images DIR --limit 300 --eps 0.5/255

Every flag of `evaluate.py` that picks the model, the images or the device works here too.
"""

import argparse
import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
import torchattacks
from pyautoattack import AutoAttack
from torch import Tensor, nn

import robustlab
from robustlab.attacks.guard import is_right, isolated
from robustlab.cli.evaluate import open_checkpoint
from robustlab.cli.flags import start
from robustlab.images import as_float
from robustlab.text import number

Peer = Callable[[nn.Module, Tensor, Tensor, float, str], Tensor]


def their_autoattack(model: nn.Module, images: Tensor, labels: Tensor, eps: float, norm: str) -> Tensor:
    suite = AutoAttack(model, eps=eps, norm=norm.capitalize(), device=images.device, seed=0)
    return suite.run_standard_evaluation(images, labels, batch_size=1000 if images.is_cuda else 250)[0]


def their_pgd(steps: int, model: nn.Module, images: Tensor, labels: Tensor, eps: float, norm: str) -> Tensor:
    attack = (torchattacks.PGD if norm == "linf" else torchattacks.PGDL2)(model, eps, eps / 4, steps)
    size = 1000 if images.is_cuda else 250
    return torch.cat([attack(*batch) for batch in zip(images.split(size), labels.split(size), strict=True)])


COMPARISONS: dict[str, tuple[str, str, Peer]] = {
    "strong": ("strong:", "pyautoattack standard", their_autoattack),
    "autoattack": ("autoattack:", "pyautoattack standard", their_autoattack),
    "pgd-1000": ("pgd:steps=1000,step={step},", "torchattacks PGD-1000", partial(their_pgd, 1000)),
    "pgd-10": ("pgd:steps=10,step={step},", "torchattacks PGD-10", partial(their_pgd, 10)),
}


def timed(attack: Callable[[], Tensor]) -> tuple[Tensor, float]:
    """Which images survive, and the seconds taken; the best of three runs if one is short."""
    times: list[float] = []
    while len(times) < 3 and sum(times) < 4:
        started = time.perf_counter()
        survivors = attack().cpu()
        times.append(time.perf_counter() - started)
    return survivors, min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("--compare", nargs="+", choices=COMPARISONS, default=["strong", "pgd-10"])
    parser.add_argument("--eps", type=number, default=8 / 255)
    parser.add_argument("--norm", choices=["linf", "l2"], default="linf")
    options, rest = parser.parse_known_args()
    start(rest)
    logging.getLogger("auto-attack").setLevel(logging.ERROR)
    source, data, flags = open_checkpoint(options.checkpoint, rest)
    device = flags.trainer.launch()
    sample = data.test[data.test.sample(flags.limit if "--limit" in rest else 300, flags.seed)].to(device)
    model, images, labels = source.model.to(device), as_float(sample.images), sample.labels

    def ours(spec: str) -> Tensor:
        return robustlab.evaluate(model, (images, labels), [spec]).verdicts[name, spec, "adaptive"].robust

    def theirs(peer: Peer) -> Tensor:
        with isolated(model, device, 0):  # frozen weights and full fp32, as ours have
            attacked = peer(model, images, labels, options.eps, options.norm)
            return is_right(model(attacked), labels) & is_right(model(images), labels)

    name = robustlab.evaluate(model, (images, labels), ["fgsm:eps=0.01"]).rows[0]["model"]  # this also warms up
    where = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(f"{options.checkpoint}: {len(images)} images, {options.norm} {options.eps:.4g}, on {where}")
    peers: dict[str, tuple[Tensor, float]] = {}
    for comparison in options.compare:
        spec, title, peer = COMPARISONS[comparison]
        spec = spec.format(step=options.eps / 4) + f"eps={options.eps},norm={options.norm}"
        mine, seconds = timed(partial(ours, spec))
        other, their_seconds = peers[title] = peers.get(title) or timed(partial(theirs, peer))
        print(
            f"  {comparison}: {mine.float().mean():.2%} in {seconds:.2f} s | {title}: {other.float().mean():.2%} in"
            f" {their_seconds:.2f} s | {their_seconds / seconds:.1f}x | broken only by us {int((other & ~mine).sum())},"
            f" only by them {int((mine & ~other).sum())}",
            flush=True,
        )


if __name__ == "__main__":
    main()
