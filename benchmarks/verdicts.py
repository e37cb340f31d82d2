"""Our attacks beside torchattacks and pyautoattack: the same model, the same images, one process.

    python -m benchmarks.verdicts RUN --limit 300 --compare strong pgd-1000 pgd-10
    python -m benchmarks.verdicts FILE --network resnet20 --mean ... --std ... --images DIR --limit 300 --eps 0.5/255

Every flag of `evaluate.py` that picks the model, the images or the device works here too.
"""

import argparse
from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import robustlab
from benchmarks.case import timed
from benchmarks.peers import Peer, of_pyautoattack, of_torchattacks, survivors
from robustlab.cli.evaluate import parse
from robustlab.data.images import as_float
from robustlab.models.outside import Architecture
from robustlab.runs.opening import Images, open_subject
from robustlab.runtime.memory import keep_freed_memory
from robustlab.runtime.text import number


def their_pgd(steps: int, eps: float, norm: str) -> Peer:
    return of_torchattacks("PGD" if norm == "linf" else "PGDL2", eps=eps, alpha=eps / 4, steps=steps)


COMPARISONS: dict[str, tuple[str, str, Callable[[float, str], Peer]]] = {
    "strong": ("strong:", "pyautoattack standard", of_pyautoattack),
    "autoattack": ("autoattack:", "pyautoattack standard", of_pyautoattack),
    "pgd-1000": ("pgd:steps=1000,step={step},", "torchattacks PGD-1000", partial(their_pgd, 1000)),
    "pgd-10": ("pgd:steps=10,step={step},", "torchattacks PGD-10", partial(their_pgd, 10)),
}


def model_and_images(source: str, argv: list[str]) -> tuple[nn.Module, Tensor, Tensor]:
    """What `evaluate.py` would score with these flags, and by default 300 images of it."""
    keep_freed_memory()
    flags = parse(source, argv)
    options: list[Any] = [
        kind(**{f.name: flags[f.name] for f in fields(kind) if f.name in flags}) for kind in (Architecture, Images)
    ]
    subject = open_subject(source, options[0], flags["data"], options[1], with_training_images=False)
    device = flags["trainer"].launch()
    sample = subject.data.test[subject.data.test.sample(flags.get("limit", 300), flags.get("seed", 0))].to(device)
    return subject.source.model.to(device), as_float(sample.images), sample.labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("--compare", nargs="+", choices=COMPARISONS, default=["strong", "pgd-10"])
    parser.add_argument("--eps", type=number, default=8 / 255)
    parser.add_argument("--norm", choices=["linf", "l2"], default="linf")
    options, rest = parser.parse_known_args()
    model, images, labels = model_and_images(options.checkpoint, rest)
    device = images.device

    def ours(spec: str) -> Tensor:
        return robustlab.evaluate(model, (images, labels), [spec]).verdicts[name, spec, "adaptive"].robust

    name = robustlab.evaluate(model, (images, labels), ["fgsm:eps=0.01"]).rows[0]["model"]  # this also warms up
    where = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(f"{options.checkpoint}: {len(images)} images, {options.norm} {options.eps:.4g}, on {where}")
    peers: dict[str, tuple[Tensor, float]] = {}
    for comparison in options.compare:
        spec, title, peer = COMPARISONS[comparison]
        spec = spec.format(step=options.eps / 4) + f"eps={options.eps},norm={options.norm}"
        mine, seconds = timed(partial(ours, spec))
        theirs = partial(survivors, peer(options.eps, options.norm), model, images, labels)
        other, their_seconds = peers[title] = peers.get(title) or timed(theirs)
        other = other.cpu()
        print(
            f"  {comparison}: {mine.float().mean():.2%} in {seconds:.2f} s | {title}: {other.float().mean():.2%} in"
            f" {their_seconds:.2f} s | {their_seconds / seconds:.1f}x | broken only by us {int((other & ~mine).sum())},"
            f" only by them {int((mine & ~other).sum())}",
            flush=True,
        )


if __name__ == "__main__":
    main()
