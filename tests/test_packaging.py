"""What the wheel ships, and where torchattacks is allowed."""

import shutil
import zipfile

from conftest import ROOT, script

PACKAGES = {"robustlab", "kemlp", "semirobust", "datamodules"}


def test_the_wheel_has_four_packages_their_files_and_no_scripts(tmp_path):
    for name in PACKAGES:
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "train.py", "evaluate.py"):
        shutil.copy(ROOT / name, tmp_path)
    sources = {str(path.relative_to(tmp_path)) for name in PACKAGES for path in (tmp_path / name).rglob("*.*")}
    script("-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index", "--wheel-dir", tmp_path, tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == sources


def test_torchattacks_is_imported_in_one_adapter():
    users = [
        path for name in PACKAGES for path in (ROOT / name).rglob("*.py") if "import torchattacks" in path.read_text()
    ]
    assert users == [ROOT / "robustlab/attacks/core/adapter.py"]
