"""What a benchmark is, what it is given, and how it is timed."""

import io
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import torch
from PIL import Image

import robustlab
from robustlab import cli
from robustlab.data.images import as_float
from robustlab.data.split import Data, Split
from robustlab.models import checkpoint
from robustlab.report.tables import Table, csv_text, print_table
from robustlab.runs.options import data_options, open_data
from robustlab.runtime.files import write_text

Work = Callable[[], Any]
NEW_PROCESS = "new process"


@dataclass
class Inputs:
    """Finished runs, other data sets as `--data.*` options by name, and a folder to write in."""

    pipeline: Path
    network: Path
    study: Path | None
    sets: list[dict[str, Any]]
    scratch: Path
    device: str

    @cached_property
    def data(self) -> Data:
        return open_data(checkpoint.read(self.network).record["data"])

    def model(self, run: Path | None = None) -> Any:
        return robustlab.load(run or self.network).to(self.device)

    def images(self, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        sample = some(self.data.test, count).to(self.device)
        return as_float(sample.images), sample.labels

    def fresh(self) -> Path:
        return Path(mkdtemp(dir=self.scratch))

    def files(self, count: int) -> Path:
        """Test images as PNG files in class folders."""
        root, sample = self.fresh(), some(self.data.test, count)
        for number, (image, label) in enumerate(zip(sample.images, sample.labels.tolist(), strict=True)):
            (folder := root / self.data.class_names[label]).mkdir(exist_ok=True)
            Image.fromarray(image.permute(1, 2, 0).numpy()).save(folder / f"{number}.png")
        return root


Prepare = Callable[[Inputs, int], Work]
"""Does whatever is not to be timed for that many images, and returns the rest."""


@dataclass(frozen=True)
class Case:
    """Attributes:
    counts: Images in each input; usually one number and ten times that.
    judge: Turns what the work returned into an accuracy, once the clock has stopped.
    """

    feature: str
    interface: str
    counts: tuple[int, ...]
    ours: Prepare
    peers: dict[str, Prepare] = field(default_factory=dict)
    judge: Callable[[Inputs, Any], float] | None = None


def opened(options: dict[str, Any]) -> Data:
    return open_data(data_options(options))


def some(split: Split, count: int) -> Split:
    """A stratified sample, repeated if the split is too small."""
    index = split.sample(count)
    return split[index.repeat(-(-count // len(index)))[:count]]


def command(*words: object) -> None:
    with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
        try:
            cli.main([str(word) for word in words])
        except SystemExit:
            raise RuntimeError(errors.getvalue()) from None


def new_process(module: str, *words: object) -> str:
    """Runs `python -m`, imports and all, and returns what it printed."""
    line = [sys.executable, "-m", module, *map(str, words)]
    return subprocess.run(line, check=True, capture_output=True, text=True).stdout


def report(header: list[str], rows: Iterable[list[str]], out: Path | None) -> None:
    """Print each row as it is made, and then the table. With `out`, also write that CSV file."""
    done = []
    for row in rows:
        print(*row, sep=" | ", flush=True)
        done.append(row)
    where = torch.cuda.get_device_name() if torch.cuda.is_initialized() else f"{torch.get_num_threads()} CPU threads"
    print_table(Table(f"On {where}", header, done))
    if out:
        write_text(out, csv_text([header, *done]))


def timed[T](work: Callable[[], T]) -> tuple[T, float]:
    """The result, and the seconds taken: the best of up to three runs while they are short, or of half a second's."""
    times: list[float] = []
    while sum(times) < (2 if len(times) < 3 else 0.5):
        started = time.perf_counter()
        result = work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return result, min(times)
