"""Our attacks beside torchattacks and pyautoattack: the same model, the same images, one process.

    python -m benchmarks.verdicts RUN --limit 300 --compare strong pgd-1000 pgd-10
    python -m benchmarks.verdicts FILE --network resnet20 --mean ... --std ... --images DIR --limit 300 --eps 0.5/255

The comparison `fp32` sets `strong` beside its own search in fp32, and emulates bf16 if the processor has none. Every
flag of `evaluate.py` that picks the model, the images or the device works here too.
"""

import argparse
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import fields
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from torch import Tensor, nn

import robustlab
from benchmarks.case import report, timed
from benchmarks.emulation import emulated_bf16
from benchmarks.peers import Peer, of_pyautoattack, of_torchattacks, survivors
from robustlab.attacks.core.reduced import has_bf16
from robustlab.cli.evaluate import parse
from robustlab.data.images import as_float
from robustlab.models.outside import Architecture
from robustlab.report.layout import percent
from robustlab.runs.opening import Images, open_subject
from robustlab.runtime.memory import keep_freed_memory
from robustlab.runtime.text import number


def their_pgd(steps: int, eps: float, norm: str) -> Peer:
    return of_torchattacks("PGD" if norm == "linf" else "PGDL2", eps=eps, alpha=eps / 4, steps=steps)


def in_fp32(eps: float, norm: str) -> Peer:
    return partial(robustlab.attack, spec=f"strong:eps={eps},norm={norm},precision=fp32")


HEADER = ["eps", "Images", "Attack", "Search", "Peer", "Ours", "Theirs", "Broken only by us", "Only by them"]
HEADER += ["Seconds, ours", "Seconds, theirs", "Speed"]
COMPARISONS: dict[str, tuple[str, str, Callable[[float, str], Peer]]] = {
    "strong": ("strong:", "pyautoattack standard", of_pyautoattack),
    "fp32": ("strong:", "strong in fp32", in_fp32),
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


def rows(model: nn.Module, images: Tensor, labels: Tensor, options: argparse.Namespace) -> Iterator[list[str]]:
    """One for each eps and comparison."""
    evaluate = partial(robustlab.evaluate, model, (images, labels))
    name = evaluate(["fgsm:eps=0.01"], limit=32).rows[0]["model"]  # this also warms up
    peers: dict[tuple[str, str], tuple[Tensor, float]] = {}
    for radius, comparison in product(options.eps, options.compare):
        (spec, title, peer), eps = COMPARISONS[comparison], number(radius)
        spec = spec.format(step=eps / 4) + f"eps={eps},norm={options.norm}"
        with emulated_bf16() if (emulates := comparison == "fp32" and not has_bf16(images.device)) else nullcontext():
            results, seconds = timed(partial(evaluate, [spec]))
        search = results.rows[0]["search_precision"].replace("bf16", "bf16" + ", emulated" * emulates)
        theirs = partial(survivors, peer(eps, options.norm), model, images, labels)
        other, their_seconds = peers[title, radius] = peers.get((title, radius)) or timed(theirs)
        mine, other = results.verdicts[name, spec, "adaptive"].robust, other.cpu()
        attack = comparison.replace("fp32", "strong")
        yield [
            *(radius, f"{len(images):,}", attack, search, title),
            *(percent(float(each.float().mean())) for each in (mine, other)),
            *(str(int(each.sum())) for each in (other & ~mine, mine & ~other)),
            *(f"{seconds:.3g}", f"{their_seconds:.3g}", f"{their_seconds / seconds:.1f}x"),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("--compare", nargs="+", choices=COMPARISONS, default=["strong", "pgd-10"])
    parser.add_argument("--eps", nargs="+", default=["8/255"])
    parser.add_argument("--norm", choices=["linf", "l2"], default="linf")
    parser.add_argument("--out", type=Path, help="Also write the table to this CSV file.")
    options, rest = parser.parse_known_args()
    report(HEADER, rows(*model_and_images(options.checkpoint, rest), options), options.out)


if __name__ == "__main__":
    main()
