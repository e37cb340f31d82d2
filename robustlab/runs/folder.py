"""A run folder holds one experiment: it is never overwritten, and resumes only from the same inputs."""

import json
import os
import time
import zlib
from pathlib import Path
from typing import Any

import yaml

from robustlab.data.split import Data
from robustlab.runs.devices import PLACEMENT
from robustlab.runs.plan import Plan, read_plan
from robustlab.runtime.digests import digest, file_digest, users_code
from robustlab.runtime.errors import require
from robustlab.runtime.files import contents, write_text


def _is_location(key: str) -> bool:
    return key.endswith("root")


def _is_free(key: str) -> bool:
    """Whether a setting says where a run happens rather than what it computes, and so may change when it resumes."""
    return key == "wandb" or key in PLACEMENT or _is_location(key)


def new_folder(plan: Plan) -> Path:
    """A folder under `runs/`. A requeued SLURM job gets the same one again, and each run of a W&B sweep its own."""
    sweep_run, job, name = os.environ.get("WANDB_RUN_ID"), os.environ.get("SLURM_JOB_ID"), Path(plan.name).stem
    if job and not sweep_run:
        return Path("runs") / f"{name}-{job}-{zlib.crc32(repr(plan.config()).encode()):08x}"
    return Path("runs") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{sweep_run or os.getpid()}"


def inputs_of(plan: Plan, data: Data) -> dict[str, str]:
    """A digest of each thing that the stages depend on and the recipe only names."""
    splits = {"training": data.train, "validation": data.val, "test": data.test}
    inputs = {f"the {name} images": digest(split.digest(), data.class_names) for name, split in splits.items()}
    for setting, path in plan.study.sources().items():
        what = "weights" if setting.endswith(("start_from", "reuse", "front")) else "file"
        inputs[f"the {what} of {setting}"] = file_digest(path)
    return inputs | {"the imported code": users_code()}


def check_folder(out: Path, resume: bool, plan: Plan, inputs: dict[str, str]) -> None:
    """Refuse `out` unless it is new, or is to be resumed and holds the same experiment."""
    copies = _copies(plan)
    if not (out / "config.yaml").exists():
        ours = {*copies, "inputs.json"} if resume else set()
        require(contents(out) <= ours, f"{out} is not empty; choose another --out")
        return
    require(resume, f"{out} already holds a run; choose another --out, or continue it with --resume")
    old, new = (json.loads(json.dumps(each.config())) for each in (read_plan(out / "config.yaml"), plan))
    changes = _differences(old, new)
    changes += [f"{name} has changed" for name, text in copies.items() if (out / name).read_text("utf-8") != text]
    if (out / "inputs.json").exists():
        before = json.loads((out / "inputs.json").read_text())
        changes += [f"{name} changed" for name, value in inputs.items() if before.get(name) != value]
    elif not (out / "model.ckpt").exists():  # an unfinished run of the first release, which kept no digests
        moved = [key for key, value in plan.data.items() if _is_location(key) and old["data"].get(key) != value]
        changes += [f"data.{key} has changed" for key in moved]
    require(not changes, f"cannot resume {out} with other settings or inputs: {'; '.join(changes[:4])}")


def write_folder(out: Path, plan: Plan, inputs: dict[str, str]) -> None:
    """Record the experiment. `config.yaml` comes last, since it marks the folder as a run."""
    config = yaml.safe_dump(plan.config(), sort_keys=False)
    for name, text in {**_copies(plan), "inputs.json": json.dumps(inputs, indent=1), "config.yaml": config}.items():
        write_text(out / name, text)


def _copies(plan: Plan) -> dict[str, str]:
    return {f"{key}.yaml": path.read_text("utf-8-sig", "replace") for key, path in plan.study.files().items()}


def _differences(old: Any, new: Any, name: str = "") -> list[str]:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return [] if old == new else [f"{name[1:]} was {old} and is now {new}"]
    keys = sorted(key for key in old.keys() | new.keys() if not _is_free(key))
    return [line for key in keys for line in _differences(old.get(key), new.get(key), f"{name}.{key}")]
