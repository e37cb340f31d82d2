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
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import yaml

from benchmarks import attacking, corrupting, loading, studies, training
from benchmarks.case import NEW_PROCESS, Case, Inputs, timed
from robustlab.report.layout import percent
from robustlab.report.tables import Table, csv_text, print_table
from robustlab.runs.session import quiet_lightning
from robustlab.runtime.files import write_text
from robustlab.runtime.memory import keep_freed_memory

PARTS = loading, training, attacking, corrupting, studies
HEADER = [
    "feature",
    "interface",
    "images",
    "seconds",
    "MB",
    "accuracy",
    "best peer",
    "seconds",
    "MB",
    "accuracy",
    "speed",
]


def all_cases(inputs: Inputs) -> list[Case]:
    return [case for part in PARTS for case in part.cases(inputs)]


def measure(inputs: Inputs, number: int, count: int, peer: str | None) -> tuple[float, list[str]]:
    keep_freed_memory()
    torch.manual_seed(0)
    case = all_cases(inputs)[number]
    with quiet_lightning():
        result, seconds = timed((case.peers[peer] if peer else case.ours)(inputs, count))
    megabytes = "" if case.interface == NEW_PROCESS else str(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    return seconds, [f"{seconds:.3g}", megabytes, percent(case.judge and case.judge(inputs, result))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pipeline", type=Path, help="A run of kemlp/gtsrb.")
    parser.add_argument("network", type=Path, help="A run of kemlp/gtsrb-pgd.")
    parser.add_argument("--study", type=Path, help="A run of semirobust/cifar10, for the trial with fresh attacks.")
    parser.add_argument("--set", action="append", default=[], help="A data set to load, as its --data.* options.")
    parser.add_argument("--only", default="", help="Features to time, as a regular expression.")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--out", type=Path, help="Also write the table to this CSV file, row by row.")
    flags = parser.parse_args()
    os.environ["WANDB_MODE"] = "disabled"
    context, rows = multiprocessing.get_context("forkserver"), []
    context.set_forkserver_preload(["benchmarks.__main__"])
    from benchmarks.__main__ import measure  # under the name that the new processes know it by

    with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        sets = [yaml.safe_load("{" + text.replace("=", ": ") + "}") for text in flags.set]
        inputs = Inputs(flags.pipeline, flags.network, flags.study, sets, Path(scratch), flags.device)
        for number, case in enumerate(all_cases(inputs)):
            for count in case.counts if re.search(flags.only, case.feature) else []:
                seconds, cells = pool.submit(measure, inputs, number, count, None).result()
                peers = [(*pool.submit(measure, inputs, number, count, name).result(), name) for name in case.peers]
                theirs = [(best := min(peers))[2], *best[1], f"{best[0] / seconds:.2f}x"] if peers else [""] * 5
                rows.append([case.feature, case.interface, str(count or "all"), *cells, *theirs])
                print(*rows[-1], sep=" | ", flush=True)
                if flags.out:
                    write_text(flags.out, csv_text([HEADER, *rows]))
    print_table(Table(f"On {flags.device}, with {torch.get_num_threads()} CPU threads", HEADER, rows))


if __name__ == "__main__":
    main()
