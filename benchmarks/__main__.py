"""Times each feature through each interface, on a small input and one ten times larger, beside the best peer.

    python -m benchmarks PIPELINE_RUN NETWORK_RUN [--study RUN] [--set name=cifar10,root=DIR]... [--only REGEX]

Every timing has a new process, so that its peak memory is its own. Its imports are not timed, unless its interface is
"new process". Run nothing else meanwhile.
"""

import argparse
import multiprocessing
import os
import re
import resource
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import yaml

from benchmarks import attacking, corrupting, loading, studies, training
from benchmarks.case import NEW_PROCESS, Case, Inputs, report, timed
from robustlab.report.layout import percent
from robustlab.runs.session import quiet_lightning
from robustlab.runtime.memory import keep_freed_memory

PARTS = loading, training, attacking, corrupting, studies
HEADER = [
    "Feature",
    "Interface",
    "Images",
    "Seconds",
    "Peak MB",
    "Best peer",
    "Our speed",
    "Accuracy, ours / the peer's",
]


def all_cases(inputs: Inputs) -> list[Case]:
    return [case for part in PARTS for case in part.cases(inputs)]


def measure(inputs: Inputs, number: int, count: int, peer: str | None) -> tuple[float, str, str]:
    """The seconds, the peak megabytes and the accuracy."""
    keep_freed_memory()
    torch.manual_seed(0)
    case = all_cases(inputs)[number]
    with quiet_lightning():
        result, seconds = timed((case.peers[peer] if peer else case.ours)(inputs, count))
    megabytes = "" if case.interface == NEW_PROCESS else str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    return seconds, megabytes, percent(case.judge and case.judge(inputs, result))


def rows(inputs: Inputs, only: str) -> Iterator[list[str]]:
    """One for each case, with a figure for each size of input. The peer's name and the accuracy are for the largest."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.__main__"])
    from benchmarks.__main__ import measure  # under the name that the new processes know it by

    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for number, case in enumerate(all_cases(inputs)):
            sizes, peer = [], ""
            for count in case.counts if re.search(only, case.feature) else []:
                seconds, megabytes, accuracy = pool.submit(measure, inputs, number, count, None).result()
                speed = ""
                if peers := [
                    (*pool.submit(measure, inputs, number, count, each).result(), each) for each in case.peers
                ]:
                    their_seconds, _, theirs, peer = min(peers)
                    speed, accuracy = f"{their_seconds / seconds:.1f}x", accuracy and f"{accuracy} / {theirs}"
                sizes.append((str(count or "all"), f"{seconds:.3g}", megabytes, speed))
            if sizes:
                *ours, speeds = (", ".join(filter(None, column)) for column in zip(*sizes, strict=True))
                yield [case.feature, case.interface, *ours, peer, speeds, accuracy]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pipeline", type=Path, help="A run of kemlp/gtsrb.")
    parser.add_argument("network", type=Path, help="A run of kemlp/gtsrb-pgd.")
    parser.add_argument("--study", type=Path, help="A run of semirobust/cifar10, for the trial with fresh attacks.")
    parser.add_argument("--set", action="append", default=[], help="A data set to load, as its --data.* options.")
    parser.add_argument("--only", default="", help="Features to time, as a regular expression.")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, help="Also write the table to this CSV file.")
    flags = parser.parse_args()
    os.environ["WANDB_MODE"] = "disabled"
    with TemporaryDirectory() as scratch:
        sets = [yaml.safe_load("{" + text.replace("=", ": ") + "}") for text in flags.set]
        inputs = Inputs(flags.pipeline, flags.network, flags.study, sets, Path(scratch), flags.device)
        report(HEADER, rows(inputs, flags.only), flags.out)


if __name__ == "__main__":
    main()
