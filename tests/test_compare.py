"""`robustlab compare`."""

import csv
import json
import shutil

import pytest

from robustlab import cli


@pytest.fixture
def seeds(run, tmp_path):
    """Three seeds of one experiment, and another experiment."""
    for number, name in enumerate(["=1+1", "b", "c", "<script>_&|"]):
        shutil.copytree(run, tmp_path / name, ignore=shutil.ignore_patterns("stages"))
        results = json.loads((run / "results.json").read_text())
        results["rows"][0]["robust"], results["checkpoint"]["sha256"] = 0.5 + number / 10, name
        (tmp_path / name / "results.json").write_text(json.dumps(results))
        config = (run / "config.yaml").read_text().replace("seed: 0", f"seed: {number}", 1)
        (tmp_path / name / "config.yaml").write_text(
            config.replace("beta: 0.8", "beta: 0.5") if number == 3 else config
        )
    return [str(tmp_path / name) for name in ("=1+1", "b", "c", "c", "<script>_&|")]


def test_seeds_become_a_mean_and_an_interval(seeds, capsys):
    cli.main(["compare", *seeds, "--format", "csv"])
    header, first, *_ = csv.reader(capsys.readouterr().out.splitlines())
    assert header[4:] == ["'=1+1 (3 seeds, synthetic)", "<script>_&| (synthetic)"]
    assert first[4:] == ["60.00 ± 24.84", "80.00"]


@pytest.mark.parametrize(
    ("suffix", "escaped"),
    [
        (".html", "&lt;script&gt;_&amp;|"),
        (".md", r"\<script\>\_\&\|"),
        (".tex", r"\textless{}script\textgreater{}\_\&"),
    ],
)
def test_names_stay_text_and_no_file_is_replaced(seeds, tmp_path, refused, suffix, escaped):
    cli.main(["compare", *seeds, "--out", str(out := tmp_path / f"table{suffix}")])
    assert escaped in out.read_text() and "60.00" in out.read_text()
    assert "exists already" in refused("compare", *seeds, "--out", out)


def test_a_folder_without_results_is_named(refused, tmp_path):
    assert "no such results" in refused("compare", tmp_path)
