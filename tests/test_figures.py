"""`make results`: the manual's tables are the recorded figures, and jobs run once, in order."""

import json
import re

import pytest
import yaml
from conftest import ROOT

import robustlab
from benchmarks.results import tables
from benchmarks.results.jobs import Job, all_jobs, chosen_jobs, run_jobs

PAGES, FIGURES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ROOT / "docs/figures"


def test_every_table_shows_the_recorded_figures():
    texts = [page.read_text("utf-8") for page in PAGES]
    assert [tables.rewritten(text, FIGURES) for text in texts] == texts
    shown = [name for text in texts for name in tables.BLOCK.findall(text)]
    assert sorted(shown) == sorted(yaml.safe_load((ROOT / "benchmarks/results/tables.yaml").read_text()))


def test_the_figures_are_of_todays_commands():
    recorded = {path.stem: json.loads(path.read_text())["command"] for path in FIGURES.glob("*.json")}
    assert recorded and recorded == {name: all_jobs()[name].command for name in recorded}


def test_a_job_brings_those_that_it_needs():
    assert [job.name for job in chosen_jobs("transfer")] == ["cifar10-fast", "transfer"]
    names = list(all_jobs())
    assert all(names.index(need) < names.index(job.name) for job in chosen_jobs("") for need in job.needs)
    with pytest.raises(robustlab.UserError, match="the parts are kemlp, "):
        chosen_jobs("kemp")


def test_seeds_are_averaged_and_a_doubt_shows():
    rows = {
        str(n): {"rows": [{"model": "main", "robust": robust, "reliable": n < 3}]}
        for n, robust in enumerate([0.7, 0.8, 0.9, 0.5])
    }
    cells = tables.accuracy(rows.get, {"x": {"model": "main"}}, {"a": {"jobs": "012"}, "b": {"jobs": "3"}})
    assert cells[1:] == [["a", "80.0 ± 10.0"], ["b", "50.0 (not reliable)"]]


def test_after_a_failure_only_the_unfinished_jobs_run_again(tmp_path, monkeypatch):
    (tmp_path / "job.py").write_text(
        "import pathlib, sys\n"
        "open('calls', 'a').write(sys.argv[1] + ' ')\n"
        "pathlib.Path(sys.argv[-1][6:]).write_text(f'Value\\n{pathlib.Path(sys.argv[1]).read_text()}')\n"
    )
    monkeypatch.chdir(tmp_path)
    jobs = [Job(name, "part", f"python -m job {name}", alone=True) for name in "ab"]
    (tmp_path / "a").write_text("1")
    with pytest.raises(robustlab.UserError, match=re.escape("b failed; see")):
        run_jobs(jobs, tmp_path, tmp_path / "runs", tmp_path / "figures")
    (tmp_path / "b").write_text("2")
    run_jobs(jobs, tmp_path, tmp_path / "runs", tmp_path / "figures")
    assert (tmp_path / "calls").read_text() == "a b b "
    assert json.loads((tmp_path / "figures/b.json").read_text())["table"] == [["2"]]
