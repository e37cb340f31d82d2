"""Batteries, threats and figures."""

import csv
import json

import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import robustlab
from robustlab.data.split import Split
from robustlab.evaluation import BATTERIES, scoring
from robustlab.evaluation.battery import entries_of, load_battery
from robustlab.evaluation.metrics import interval
from robustlab.evaluation.runner import run_battery
from robustlab.report.page import save_page
from robustlab.report.saving import save_results

PGD = "pgd:eps=6/255,steps=5"


def test_figures_follow_from_the_verdicts(model, batch):
    results = robustlab.evaluate(model, batch, [PGD], pi=0.25)
    (row,), verdicts = results.rows, results.verdicts["main", PGD, "adaptive"]
    assert torch.equal(verdicts.clean, model(batch[0]).argmax(1) == batch[1])
    assert torch.equal(verdicts.robust, model(robustlab.attack(model, *batch, PGD)).argmax(1) == batch[1])
    assert row["n"] == 48 and 0 < row["robust"] < row["clean"] and not (verdicts.robust & ~verdicts.clean).any()
    assert row["weighted"] == pytest.approx(0.25 * row["robust"] + 0.75 * row["clean"])
    assert row["per_class"]["Stop"] == {
        "n": 4,
        "clean": verdicts.clean[::12].float().mean(),
        "robust": verdicts.robust[::12].float().mean(),
    }
    assert 48 < row["backward_passes"] <= 5 * 48


def test_intervals_are_exact():
    assert interval(5, 10) == pytest.approx([0.1871, 0.8129], abs=1e-4)
    assert interval(40, 40) == pytest.approx([0.025 ** (1 / 40), 1]) and interval(0, 40)[0] == 0


def test_the_worst_case_is_per_image(model, batch):
    results = robustlab.evaluate(model, batch, ["fgsm:eps=6/255", "corruption:name=fog,severity=5"])
    first, second = (verdicts.robust for verdicts in results.verdicts.values())
    worst = next(row for row in results.worst_case if row["budget"] == "all")
    assert worst["robust"] == pytest.approx((first & second).float().mean())
    assert worst["robust"] < min(row["robust"] for row in results.rows)


def test_loaders_and_batch_sizes_give_the_same_rows(model, batch):
    whole = robustlab.evaluate(model, batch, [PGD], limit=31)
    loaded = robustlab.evaluate(model, DataLoader(TensorDataset(*batch), 5), [PGD], limit=31, batch_size=7)
    assert whole.rows[0]["n"] == 31 and whole.rows[0]["per_class"] == loaded.rows[0]["per_class"]
    assert robustlab.evaluate(model, batch, [PGD], limit=1).rows[0]["n"] == 1


def test_a_limit_is_a_seeded_stratified_sample():
    split = Split(torch.zeros(1000), torch.tensor([0] * 700 + [1] * 200 + [2] * 100))
    assert split.labels[split.sample(100)].bincount().tolist() == [70, 20, 10]
    assert not torch.equal(split.sample(100), split.sample(100, seed=1))
    assert torch.isin(split.sample(30), split.sample(100)).all()


@pytest.mark.parametrize("attack", ["pgd:eps=16/255,steps=12", "strong:eps=16/255", "torchattacks.FAB:eps=16/255"])
def test_other_threats_get_full_strength_images(run, batch, attack):
    pipeline, batch = robustlab.load(run), (batch[0][:6], batch[1][:6])
    results = robustlab.evaluate(pipeline, batch, [attack], threat="main")
    assert [row["model"] for row in results.rows] == ["pipeline", "main", "sensors"]
    clean, attacked, *_ = results.examples[attack, "main"]
    assert ((attacked - clean).abs() > 15 / 255).float().mean((1, 2, 3)).min() > 0.4
    right = pipeline(attacked).argmax(1) == batch[1]
    assert torch.equal(results.verdicts["pipeline", attack, "main"].robust, right)


def test_an_attack_that_would_flatter_a_pipeline_is_refused():
    with pytest.raises(robustlab.UserError, match="flatter"):
        entries_of(["torchattacks.DeepFool"], "main")


def test_adaptive_is_never_above_another_threat(run, model, batch):
    item = {"attack": "fgsm:eps=12/255", "threat": ["adaptive", "main", "transfer-main"]}
    results = robustlab.evaluate(robustlab.load(run), batch, [item], substitutes={"transfer-main": model})
    robust = {threat: verdicts.robust for (name, _, threat), verdicts in results.verdicts.items() if name == "pipeline"}
    assert not (robust["adaptive"] & ~(robust["main"] & robust["transfer-main"])).any()
    row = next(row for row in results.rows if row["threat"] == "transfer-main")
    assert row["substitute_accuracy"] == pytest.approx((model(batch[0]).argmax(1) == batch[1]).float().mean())


def test_an_interrupted_battery_continues(model, batch, tmp_path, monkeypatch):
    entries, scored, score = entries_of(["fgsm:eps=4/255", PGD]), [], scoring.Scorer.score

    def battery(**options):
        return run_battery(model, Split(*batch), entries, scoring.Settings(save_images=True), **options)

    def interrupt(results):
        raise KeyboardInterrupt

    expected = battery()
    with pytest.raises(KeyboardInterrupt):
        battery(folder=tmp_path, on_row=interrupt)
    monkeypatch.setattr(scoring.Scorer, "score", lambda *args: scored.append(args[1].id) or score(*args))
    assert [row["per_class"] for row in battery(folder=tmp_path).rows] == [row["per_class"] for row in expected.rows]
    assert scored == [PGD]
    assert torch.load(max(tmp_path.glob("*.pt")))["attacked"].shape == batch[0].shape


def test_nan_is_never_robust(batch):
    class Fragile(nn.Module):
        def __init__(self, always):
            super().__init__()
            self.always = always

        def forward(self, images):
            changed = ((images * 255 - (images * 255).round()).abs().flatten(1).amax(1) > 0.01) | self.always
            return torch.tensor([1.0, 0]) * torch.where(changed, torch.nan, 1)[:, None]

    data = batch[0], torch.zeros(48, dtype=torch.long)
    row = robustlab.evaluate(Fragile(False), data, ["square:eps=0.01,queries=2"]).rows[0]
    assert (row["clean"], row["robust"]) == (1, 0)
    with pytest.raises(robustlab.UserError, match="NaN"):
        robustlab.evaluate(Fragile(True), data, ["clean"])


def test_labels_beyond_the_models_classes_are_refused(model, batch):
    with pytest.raises(robustlab.UserError, match="12 classes"):
        robustlab.evaluate(model, (batch[0], batch[1] + 1), ["clean"])


def test_shipped_batteries():
    sizes = {name: len(load_battery(name)) for name in BATTERIES}
    assert sizes["kemlp-paper"] == 46 and sizes["corruptions"] == 75
    assert all(entry.paper.keys() == {"main", "pipeline", "best"} for entry in load_battery("kemlp-paper"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("attacks:\n  - {attack: 'pgd:eps=0.1', threat: white}", "unknown threat"),
        ("attacks:\n  - {attack: 'pgd:eps=0.1', limt: 3}", "did you mean 'limit'"),
        ("attacks:\n  - {id: a, attack: 'pgd:eps=0.1'}\n  - {id: a, attack: 'pgd:eps=0.2'}", "both called 'a'"),
        ("attacks: [clean]\nattacks: [sticker]", "line 2: 'attacks' is given twice"),
        ("attacks:\n\t- clean", "line 2"),
        ("attacks: []", "no attack"),
    ],
)
def test_a_bad_battery_file_names_the_cause(tmp_path, text, cause):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(robustlab.UserError, match=cause):
        load_battery(tmp_path / "mine.yaml")


def test_users_text_stays_text(model, batch, tmp_path):
    results = robustlab.evaluate(model, batch, [{"id": name, "attack": PGD} for name in ("=1+1", "<script>x</script>")])
    save_results(results, tmp_path)
    save_page(results, tmp_path, "<script>title")
    assert next(csv.DictReader((tmp_path / "results.csv").open()))["attack"] == "'=1+1"
    assert json.loads((tmp_path / "results.json").read_text())["rows"][0]["attack"] == "=1+1"
    assert "<script>" not in (tmp_path / "report.html").read_text()
