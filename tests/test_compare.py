"""`robustlab compare`."""

import csv
import json
import shutil

import numpy as np
import pytest
from scipy.stats import binomtest, ttest_rel

import robustlab
from robustlab import cli
from robustlab.report.paired import paired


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


def test_the_paired_test_is_mcnemars_and_allows_for_tracks():
    ours, theirs = np.repeat([1.0, 0, 1, 0], [12, 3, 60, 25]), np.repeat([0.0, 1, 1, 0], [12, 3, 60, 25])
    found = paired(ours, theirs, None)
    assert found.mean == pytest.approx(0.09) and found.p == pytest.approx(binomtest(3, 15).pvalue)
    assert (found.low, found.high) == pytest.approx((0.0133, 0.1631), abs=1e-3)
    frames = paired(ours.repeat(30), theirs.repeat(30), np.arange(100).repeat(30))
    assert frames.p == pytest.approx(ttest_rel(ours, theirs).pvalue)


def test_two_models_are_compared_image_by_image_under_the_users_names(run, tmp_path, capsys, refused):
    sources = run / "stages/main", run / "stages/sensors"
    both = [robustlab.evaluate_run(s, ["fgsm:eps=8/255"], out=tmp_path / s.name) for s in sources]
    robust = [results.verdicts["main", "fgsm:eps=8/255", "adaptive"].robust for results in both]
    saved = json.loads((tmp_path / "sensors/results.json").read_text())
    robust[1][:9] = True
    saved["rows"][1]["survivors"] = np.packbits(robust[1]).tobytes().hex()
    (tmp_path / "sensors/results.json").write_text(json.dumps(saved))
    words = ["compare", *(str(results.folder) for results in both), "--names", "Plain", "Ours"]
    capsys.readouterr()
    cli.main([*words, "--rename", "fgsm:eps=8/255=FGSM", "--format=differences-csv"])
    (row,) = csv.DictReader(capsys.readouterr().out.splitlines())
    gained = int((robust[1] & ~robust[0]).sum())
    assert (row["attack"], row["run"], row["against"]) == ("FGSM", "Ours (synthetic)", "Plain (synthetic)")
    assert (
        gained
        and float(row["difference"]) == 4 * gained
        and float(row["p"]) == pytest.approx(min(2 ** (1 - gained), 1), rel=0.05)
    )
    cli.main([*words, "--format=latex"])
    assert capsys.readouterr().out.count("\\toprule") == 2
    assert "2 columns" in refused(*words, "Third") and "unknown attack" in refused(*words, "--rename", "a=b")
