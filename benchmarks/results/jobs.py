"""The commands behind the manual's tables, and running them."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
import yaml

from benchmarks.results.figures import figures_of, write_figures
from robustlab.runtime.errors import require
from robustlab.runtime.files import write_text


@dataclass(frozen=True)
class Job:
    """One command, in which `DATA/` is the folder of data sets and `RUNS/NAME` is another job's output.

    Attributes:
        alone: Whether it gets every core, as when its time is one of its results. The others get one each.
        keep: What the tables need of its results besides the rows: `per_class`, or the titles of panels.
    """

    name: str
    part: str
    command: str
    alone: bool = False
    keep: tuple[str, ...] = ()

    @property
    def needs(self) -> list[str]:
        """The jobs whose outputs it reads."""
        return re.findall(r"RUNS/([\w-]+)", self.command)

    def words(self, data: Path, runs: Path) -> list[str]:
        """The command as it is run. Training and evaluation continue from what they have saved."""
        places, out = {"DATA": data, "RUNS": runs}, runs / self.name
        _, *words = (
            re.sub(r"\b(DATA|RUNS)(?=/)", lambda found: str(places[found[0]]), word)
            for word in shlex.split(self.command)
        )
        ending = {"train.py": [f"--out={out}", "--resume"], "evaluate.py": [f"--out={out}"]}
        return [sys.executable, *words, *ending.get(words[0], [f"--out={out}.csv"])]


def all_jobs() -> dict[str, Job]:
    """By name, each after those that it needs."""
    parts = yaml.safe_load(Path(__file__).with_name("jobs.yaml").read_text())
    return {
        name: Job(name, part, **({"command": job} if isinstance(job, str) else job))
        for part, jobs in parts.items()
        for name, job in jobs.items()
    }


def chosen_jobs(pattern: str) -> list[Job]:
    """Those whose name or part matches in full, with all that they need; every job if there is no pattern."""
    jobs, wanted = all_jobs(), set[str]()
    for job in reversed(jobs.values()):
        if not pattern or job.name in wanted or any(re.fullmatch(pattern, name) for name in (job.name, job.part)):
            wanted |= {job.name, *job.needs}
    parts = ", ".join(dict.fromkeys(job.part for job in jobs.values()))
    require(wanted, f"no job or part is called {pattern!r}; the parts are {parts}")
    return [job for job in jobs.values() if job.name in wanted]


def run_jobs(jobs: list[Job], data: Path, runs: Path, figures: Path) -> None:
    """Run the unfinished ones, and save each one's figures as it ends."""
    named = {name for job in jobs for name in re.findall(r"DATA/([\w.-]+)", job.command)}
    missing = sorted(name for name in named if not (data / name).exists())
    require(not missing, f"{data} has no {', '.join(missing)}; see docs/results.md, or choose other parts")
    runs.mkdir(parents=True, exist_ok=True)
    cores, started = torch.get_num_threads(), dict[str, Future[None]]()

    def work(job: Job, after: Iterable[Future[None]]) -> None:
        for other in after:
            other.result()
        _run(job, data, runs, figures, cores if job.alone else 1)

    with ThreadPoolExecutor(cores) as pool:
        try:
            for job in jobs:
                if job.alone:
                    work(job, started.values())
                else:
                    started[job.name] = pool.submit(work, job, [started[name] for name in job.needs if name in started])
            for future in started.values():
                future.result()
        finally:
            pool.shutdown(cancel_futures=True)


def _run(job: Job, data: Path, runs: Path, figures: Path, cores: int) -> None:
    path, log = runs / f"{job.name}.json", runs / f"{job.name}.log"
    state = {"command": job.command, "seconds": 0.0, "cores": cores, "finished": False}
    if path.exists():
        state = json.loads(path.read_text())
        require(state["command"] == job.command, f"{path} is of another command; delete {runs / job.name}*")
    if not state["finished"]:
        print(f"{job.name}: {job.command}", flush=True)
        environment, began = os.environ | {"OMP_NUM_THREADS": str(cores), "WANDB_MODE": "disabled"}, time.monotonic()
        try:
            with log.open("a") as file:
                status = subprocess.call(job.words(data, runs), stdout=file, stderr=file, env=environment)
            state["finished"] = status == 0
        finally:
            resumes = not job.command.startswith("python -m")
            state["seconds"] = round(resumes * float(state["seconds"]) + time.monotonic() - began)  # type: ignore[arg-type]
            write_text(path, json.dumps(state))
        require(state["finished"], f"{job.name} failed; see {log}")
        made = {key: state[key] for key in ("command", "seconds", "cores")}
        write_figures(figures / path.name, made | figures_of(runs / job.name, job.keep))
