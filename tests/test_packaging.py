"""What the wheel ships, and where torchattacks is allowed."""

import ast
import importlib
import inspect
import shutil
import sys
import tomllib
import zipfile

import pytest
from conftest import ROOT, script

import robustlab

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


def test_torchattacks_is_an_extra_that_only_its_own_attacks_need(model, batch, monkeypatch):
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    assert not [need for need in needs if need.startswith(("torchattacks", "requests", "robustbench"))]
    monkeypatch.setitem(sys.modules, "torchattacks", None)
    one = batch[0][:1], batch[1][:1]
    assert robustlab.evaluate(model, one, ["autoattack:eps=0.3"]).rows[0]["robust"] == 0
    with pytest.raises(robustlab.UserError, match=r"pip install '\.\[torchattacks\]'"):
        robustlab.evaluate(model, one, ["torchattacks.PGD"])


@pytest.mark.parametrize("name", sorted(PACKAGES))
def test_every_export_is_typed_and_documented(name):
    package = importlib.import_module(name)
    visible = [node for node in ast.walk(ast.parse(inspect.getsource(package))) if isinstance(node, ast.ImportFrom)]
    assert set(package.__all__) <= {alias.name for node in visible for alias in node.names}
    assert (ROOT / name / "py.typed").exists()
    reference = (ROOT / "docs/api.md").read_text()
    for export in package.__all__:
        assert getattr(package, export).__doc__ and f"`{export}" in reference, export
