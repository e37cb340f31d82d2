"""`robustlab train`."""

import os
import time
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import yaml

from robustlab.cli.flags import Parser, open_data, start
from robustlab.evaluation.battery import Entry, choose
from robustlab.evaluation.settings import Settings
from robustlab.models import checkpoint
from robustlab.runs.devices import TrainerOptions
from robustlab.runs.recipes import read_recipe
from robustlab.runs.reporting import score
from robustlab.runs.run import Run
from robustlab.runs.tracking import Tracker, WandbOptions
from robustlab.runtime import registry
from robustlab.runtime.errors import require
from robustlab.runtime.files import claim, contents, write_text
from robustlab.runtime.progress import is_first_process, say
from robustlab.runtime.ranks import barrier, broadcast, is_writer
from robustlab.runtime.text import read_yaml

FREE_ON_RESUME = {
    "wandb",
    "accelerator",
    "devices",
    "num_nodes",
    "strategy",
    "enable_progress_bar",
    "root",
    "lisa_root",
}
"""Settings that say where a run happens rather than what it computes."""


@dataclass
class Evaluation(Settings):
    """The attacks to run.

    Args:
        battery: A battery's name, or your own YAML file.
        attacks: SPECs to run instead, or as well if a battery is named too.
        threat: For those SPECs; adaptive by default.
    """

    battery: str | None = None
    attacks: list[str] = field(default_factory=list)
    threat: str | None = None

    def entries(self) -> list[Entry]:
        return choose(self.battery, self.attacks, self.threat, default="standard")


def _parser(recipe: dict[str, Any], argv: list[str]) -> Parser:
    require(isinstance(recipe.get("study"), str), "a recipe needs a 'study:' line, or 'extends:' and another recipe")
    require(
        isinstance(recipe.setdefault("data", {}), dict), "in a recipe, 'data:' holds 'name:' and that set's options"
    )
    parser = Parser("train RECIPE")
    parser.add_argument("--out", type=Path | None, help="The run folder; by default a new one under runs/.")
    parser.add_argument("--resume", action="store_true", help="Continue the run in --out, or start it if it is new.")
    parser.add_argument("--seed", type=int, default=0, help="For training.")
    recipe["data"] = parser.add_data(recipe["data"], argv)
    parser.add_class_arguments(registry.resolve("studies", recipe["study"]), instantiate=False)
    for name, options in ("evaluation", Evaluation), ("trainer", TrainerOptions), ("wandb", WandbOptions):
        parser.add_argument(f"--{name}", type=options)
    return parser


def _differences(old: Any, new: Any, name: str = "") -> list[str]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{name[1:]} was {old} and is now {new}"]
    keys = sorted((old.keys() | new.keys()) - FREE_ON_RESUME)
    return [line for key in keys for line in _differences(old.get(key), new.get(key), f"{name}.{key}")]


def _check_folder(out: Path, resume: bool, config: dict[str, Any], copies: dict[str, str]) -> None:
    """An existing run is never overwritten, and continues only as the same experiment."""
    if not (out / "config.yaml").exists():
        require(contents(out) <= (copies.keys() if resume else set()), f"{out} is not empty; choose another --out")
        return
    require(resume, f"{out} already holds a run; choose another --out, or continue it with --resume")
    changes = _differences(read_yaml(out / "config.yaml"), config)
    changes += [f"{name} has changed" for name, text in copies.items() if (out / name).read_text() != text]
    require(not changes, f"cannot resume {out} with other settings: {'; '.join(changes[:4])}")


def _new_folder(name: str, config: dict[str, Any]) -> Path:
    """A requeued SLURM job gets the same folder again. Each run of a W&B sweep gets its own."""
    sweep_run, job = os.environ.get("WANDB_RUN_ID"), os.environ.get("SLURM_JOB_ID")
    if job and not sweep_run:
        return Path("runs") / f"{Path(name).stem}-{job}-{zlib.crc32(repr(config).encode()):08x}"
    return Path("runs") / f"{Path(name).stem}-{time.strftime('%Y%m%d-%H%M%S')}-{sweep_run or os.getpid()}"


def main(argv: list[str]) -> None:
    name, argv = (argv[0], argv[1:]) if argv and not argv[0].startswith("-") else ("kemlp/demo", argv)
    start(argv)
    recipe = read_recipe(name)
    parser = _parser(recipe, argv)
    flags = parser.parse_args(argv, parser.parse_object({key: recipe[key] for key in recipe if key != "study"}))
    require(flags.out or not flags.resume, "--resume needs the run's folder as --out")
    built, study_class = parser.instantiate(flags), registry.resolve("studies", recipe["study"])
    study = study_class(**{key: built[key] for key in study_class.__dataclass_fields__})
    entries, options = built.evaluation.entries(), built.trainer
    options.placement()
    data, data_options = open_data(flags.data)
    require(len(data.train) >= 2 and len(data.val), "these data have no training images")
    require(any(entry.images in (None, *data.subsets) for entry in entries), "these data suit none of the attacks")
    study.check(data)

    copies = {f"{key}.yaml": path.read_text("utf-8-sig", "replace") for key, path in study.files().items()}
    config = {"study": recipe["study"], "seed": flags.seed, "data": data_options, **asdict(study)}
    config |= {key: f"{key}.yaml" for key in study.files()}
    config |= {section: asdict(built[section]) for section in ("evaluation", "trainer", "wandb")}
    out = flags.out or _new_folder(name, config)
    requeued = os.environ.get("SLURM_RESTART_COUNT", "0") != "0"
    if is_first_process():
        _check_folder(out, flags.resume or requeued, config, copies)
        lock = claim(out)
        for file, text in {**copies, "config.yaml": yaml.safe_dump(config, sort_keys=False)}.items():
            write_text(out / file, text)
    device = options.launch()
    out = broadcast(out)
    say(f"Run folder: {out}")

    settings = Settings.among(built.evaluation)
    record = {"seed": flags.seed, "data": data_options, "substitute": asdict(study.classifier())}
    record["evaluation"] = {"entries": [entry.plain() for entry in entries], "settings": asdict(settings)}
    tracker = Tracker(out, built.wandb, config)
    if not broadcast((out / "model.ckpt").exists()):
        model = study.train(Run(out, flags.seed, options, device, record, tracker), data)
        if is_writer():
            checkpoint.save(model, out / "model.ckpt", record)
        barrier()
    source = checkpoint.read(out)
    score(source, data, entries, settings, out=out, options=options, device=device, tracker=tracker, prefix="test")
    tracker.finish(source.path)
    if is_first_process():
        lock.release()
