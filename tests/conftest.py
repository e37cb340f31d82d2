import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from PIL import Image

from datamodules.drawn_signs import DrawnSigns
from robustlab import cli
from robustlab.data.images import as_float
from robustlab.models.model import Model

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")
ROOT = Path(__file__).parents[1]
TINY = [
    *("--data.train_size=360", "--data.val_size=48", "--data.test_size=25", "--trainer.accelerator=cpu"),
    *("--main.epochs=3", "--main.width=8", "--main.batch_size=24"),
    *("--sensors.epochs=3", "--sensors.width=8", "--sensors.batch_size=24", "--sensors.adversary.steps=1"),
    '--evaluation.attacks=["pgd:eps=8/255,steps=3"]',
]
TINY_STUDY = [
    *(
        "semirobust/demo",
        "--data.train_size=360",
        "--data.val_size=48",
        "--data.test_size=121",
        "--trainer.accelerator=cpu",
    ),
    *("--normal.width=4", "--normal.epochs=2", "--robust.epochs=2", "--trials.epochs=2", "--trials.tolerance=-100"),
    *(f"--{stage}.batch_size=24" for stage in ("normal", "robust", "trials")),
    *("--analysis.linear=100", "--analysis.features=200", "--analysis.gamma=6", "--protocol.validation=fgsm:eps=8/255"),
    *("--protocol.attack=pgd:eps=8/255,steps=3", '--evaluation.attacks=["pgd:eps=8/255,steps=3"]'),
]


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """No test reads the user's cache or W&B login, or reaches the network."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WANDB_")]:
            patch.delenv(name)
        for name in ("ROBUSTLAB_CACHE", "WANDB_CONFIG_DIR", "WANDB_CACHE_DIR", "WANDB_DATA_DIR", "NETRC"):
            patch.setenv(name, str(home / name.lower()))
        patch.setenv("WANDB_MODE", "disabled")
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        if "PYTEST_XDIST_WORKER" in os.environ:
            patch.setenv("OMP_NUM_THREADS", "1")
            torch.set_num_threads(1)
        yield


@pytest.fixture(autouse=True)
def seeded():
    """No test depends on which others ran before it in the same process."""
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def signs():
    data = DrawnSigns(1200, 48, 48)
    data.setup()
    return data


@pytest.fixture(scope="session")
def batch(signs):
    return as_float(signs.test.images), signs.test.labels


@pytest.fixture(scope="session")
def nets(signs):
    """Three small undefended sign classifiers, which no test may change."""
    from benchmarks.hidden_gradients import (
        train_small_networks,  # not installed, so a test's own script cannot import it
    )

    return train_small_networks(as_float(signs.train.images), signs.train.labels, signs.class_names)


@pytest.fixture(scope="session")
def trained(nets):
    return nets[0].state_dict()


@pytest.fixture
def pictures(signs, tmp_path):
    """The test signs in class folders."""
    for number, (image, label) in enumerate(zip(signs.test.images, signs.test.labels, strict=True)):
        folder = tmp_path / "pictures" / signs.class_names[label].lower().replace(" ", "_")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.permute(1, 2, 0).numpy()).save(folder / f"{number:02}.png")
    return tmp_path / "pictures"


@pytest.fixture
def model(signs, trained):
    """A small undefended sign classifier, the test's own to change."""
    model = Model("compact", signs.class_names, width=8, contrast=True)
    model.load_state_dict(trained)
    return model.eval()


@pytest.fixture(scope="session")
def run(tmp_path_factory, private_environment):
    """A finished KEMLP run on drawn signs."""
    folder = tmp_path_factory.mktemp("runs") / "tiny"
    cli.main(["train", *TINY, f"--out={folder}"])
    return folder


@pytest.fixture(scope="session")
def study(tmp_path_factory, private_environment):
    """A finished subnetwork study on drawn signs."""
    folder = tmp_path_factory.mktemp("runs") / "study"
    cli.main(["train", *TINY_STUDY, f"--out={folder}"])
    return folder


@pytest.fixture
def refused(capsys):
    """Runs a command that must fail, and returns its one line."""

    def command(*words):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            cli.main([str(word) for word in words])
        lines = capsys.readouterr().err.strip().splitlines()
        assert stop.value.code != 0 and len(lines) == 1, lines
        return lines[0]

    return command


def script(*words, **environment):
    """Runs one of the two scripts in a new process."""
    command = [sys.executable, *map(str, words)]
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True, timeout=1500)
    assert done.returncode == 0, done.stderr[-3000:]
    return done


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """Unpacks one of the archives in $ROBUSTLAB_DATA, or returns the path of another file there."""
    import zipfile

    home = Path(os.environ.get("ROBUSTLAB_DATA", "")).resolve()
    unpacked = tmp_path_factory.mktemp("real")

    def get(name):
        if not os.environ.get("ROBUSTLAB_DATA") or not (home / name).exists():
            pytest.skip(f"set ROBUSTLAB_DATA to a folder with {name}")
        if not name.endswith(".zip"):
            return home / name
        if not (unpacked / name).exists():
            with zipfile.ZipFile(home / name) as archive:
                archive.extractall(unpacked / name)
        return unpacked / name

    return get
