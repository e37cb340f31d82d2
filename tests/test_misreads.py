"""Inputs that could be misread without a word: classes, image files, checkpoints, cuts and explanations."""

import json
import shutil
from argparse import Namespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import robustlab
from datamodules import ImageFolder
from kemlp import Rules
from kemlp.model.explain import explain
from kemlp.model.graph import FactorGraph
from robustlab.data.images import read_image
from robustlab.models.model import Model
from robustlab.runtime import registry
from semirobust import Subnetwork, cut_network

FLAGS = {"network": "compact", "width": 8, "mean": [0.3], "std": [0.2]}


@pytest.fixture
def theirs(model, tmp_path):
    """A bare state dict. It was trained with each image's own contrast, which `FLAGS` come near enough to."""
    torch.save(model.network.state_dict(), tmp_path / "theirs.pt")
    return tmp_path / "theirs.pt"


@pytest.fixture
def numbered(signs, pictures):
    """The class folders, named 1 to 12 in the model's order."""
    for number, name in enumerate(signs.class_names, 1):
        (pictures / name.lower().replace(" ", "_")).rename(pictures / str(number))
    return pictures


def clean(source, folder, **options):
    return robustlab.evaluate_run(source, ["clean"], images=folder, **options)


def test_outside_weights_take_folders_in_natural_order_whatever_their_case(theirs, numbered, batch):
    expected = (robustlab.load(theirs, **FLAGS)(batch[0]).argmax(1) == batch[1]).float().mean()
    results = clean(theirs, numbered, **FLAGS)
    assert results.rows[0]["clean"] == pytest.approx(expected) and expected > 0.6
    saved = json.loads((results.folder / "results.json").read_text())["model"]
    assert [saved[key] for key in ("network", "mean", "std", "size")] == ["compact", [0.3], [0.2], 32]
    for number, letter in enumerate("abcdefghijkL", 1):
        (numbered / str(number)).rename(numbered / letter)
    assert clean(theirs, numbered, **FLAGS).rows[0]["clean"] == pytest.approx(expected)


def test_accuracy_near_chance_is_the_first_note(theirs, numbered, model, batch, capsys):
    notes = clean(theirs, numbered, **FLAGS | {"mean": [120], "std": [60]}).notes
    assert "near chance" in notes[0] and "0-255" in notes[0] and capsys.readouterr().out.startswith("Warning")
    assert "divided by 255" in robustlab.evaluate(model, (batch[0] / 255, batch[1]), ["clean"]).notes[0]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("classes.yaml", "3: 2\n5: 4\n1: 0\n"),
        ("classes.json", '{"3": 2, "5": 4, "1": 0}'),
        ("classes.csv", "My classes\n\nFolder;Output\r\n3;2\r\n5;4.0\r\n1;0\r\n"),
        ("classes.txt", "3 2\n5\t4\n1  0"),
    ],
)
def test_fewer_classes_than_outputs_are_refused_unless_mapped(theirs, numbered, batch, tmp_path, name, text):
    for folder in (folder for folder in list(numbered.iterdir()) if folder.name not in ("1", "3", "5")):
        shutil.rmtree(folder)
    with pytest.raises(robustlab.UserError, match="12 outputs and the data 3 classes"):
        clean(theirs, numbered, **FLAGS)
    (tmp_path / name).write_text(text)
    own = torch.isin(batch[1], torch.tensor([0, 2, 4]))
    logits, labels = robustlab.load(theirs, **FLAGS | {"mean": [0.9]})(batch[0][own]), batch[1][own]
    options = FLAGS | {"mean": [0.9], "classes": tmp_path / name}
    found = [clean(theirs, numbered, **options, among=among).rows[0]["clean"] for among in ("model", "data")]
    expected = logits.argmax(1) == labels, 2 * logits[:, 0:5:2].argmax(1) == labels
    assert found == pytest.approx([right.float().mean().item() for right in expected]) and found[0] < found[1]


def test_images_are_never_resized_for_outside_weights_without_a_word(theirs, numbered):
    for path in numbered.rglob("*.png"):
        Image.open(path).resize((160, 160)).save(path)
    with pytest.raises(robustlab.UserError, match=r"160x160.*--data\.size"):
        clean(theirs, numbered, **FLAGS)
    assert any("from 160x160 to 32x32" in note for note in clean(theirs, numbered, data={"size": 32}, **FLAGS).notes)


def test_classes_that_differ_only_in_case_stay_apart(numbered, tmp_path):
    for split in "train", "test":
        for number, name in enumerate("AaBb", 1):
            shutil.copytree(numbered / str(number), tmp_path / "data" / split / name)
    changes = {
        "data": {"name": "folder", "root": tmp_path / "data"},
        "main.objective": "plain",
        "evaluation.attacks": ["clean"],
    }
    (trained,) = robustlab.train_run("kemlp/gtsrb-pgd", changes | {"main.width": 4}, out=tmp_path / "run").rows
    assert robustlab.evaluate_run(tmp_path / "run").rows[0]["per_class"] == trained["per_class"]
    assert list(trained["per_class"]) == list("ABab")


def test_a_misspelt_class_folder_is_named_and_counted(run, pictures, tmp_path):
    (pictures / "yield").rename(pictures / "yeild")
    results = clean(run, pictures, out=tmp_path / "out")
    assert results.rows[0]["n"] == 44 and any("yeild (4)" in note for note in results.notes)


def test_gif_and_jfif_are_read_and_other_files_are_named(pictures):
    picture = Image.open(pictures / "stop/00.png")
    picture.save(pictures / "stop/a.gif")
    picture.save(pictures / "stop/b.JFIF", "JPEG")
    (pictures / "stop/c.heic").write_bytes(b"?")
    (data := ImageFolder(pictures)).setup()
    assert len(data.test) == 50 and "Skipped 1 files" in data.note and "c.heic" in data.note


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.uint16])
def test_a_tiff_that_would_be_black_is_refused(tmp_path, dtype):
    Image.fromarray((np.eye(8) * (1 if dtype == np.float32 else 200)).astype(dtype)).save(tmp_path / "a.tiff")
    with pytest.raises(robustlab.UserError, match="save it with 8"):
        read_image(tmp_path / "a.tiff")


@pytest.mark.parametrize("ink", [0, 255])
def test_a_drawing_on_a_transparent_ground_is_seen(tmp_path, ink):
    Image.fromarray(np.dstack([np.full((8, 8, 3), ink), 255 * np.eye(8)]).astype(np.uint8)).save(tmp_path / "a.png")
    assert (read_image(tmp_path / "a.png")[..., 0] == np.where(np.eye(8), ink, 255 - ink)).all()


def prefixed(prefix, weights):
    return {prefix + name: value for name, value in weights.items()}


LAYOUTS = {
    "MadryLab": lambda w: {"model": prefixed("module.model.", w) | prefixed("module.attacker.model.", w), "epoch": 3},
    "Lightning": lambda w: {
        "state_dict": prefixed("net.", w) | {"loss.weight": torch.ones(12)},
        "hyper_parameters": {},
    },
    "AveragedModel": lambda w: prefixed("module.", w) | {"n_averaged": torch.tensor(4)},
    "values beside": lambda w: {"args": Namespace(rate=0.1), "best": np.float64(0.5), "seen": np.arange(3), "net": w},
    "compiled": lambda w: prefixed("_orig_mod.", w),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_weights_are_found_under_any_prefix_and_beside_anything(model, theirs, batch, tmp_path, layout):
    torch.save(LAYOUTS[layout](model.network.state_dict()), tmp_path / "odd.pt")
    assert torch.equal(
        robustlab.load(tmp_path / "odd.pt", **FLAGS)(batch[0]), robustlab.load(theirs, **FLAGS)(batch[0])
    )


def test_a_checkpoints_own_normalisation_is_used(model, theirs, batch, tmp_path):
    own = {"mu": torch.full((1, 3, 1, 1), 0.3), "sigma": torch.full((1, 3, 1, 1), 0.2)}
    torch.save(model.network.state_dict() | own, tmp_path / "own.pt")
    opened = robustlab.load(tmp_path / "own.pt", network="compact", width=8)
    assert torch.allclose(opened(batch[0]), robustlab.load(theirs, **FLAGS)(batch[0]))
    with pytest.raises(robustlab.UserError, match="--mean and --std"):
        robustlab.load(theirs, network="compact", width=8)


@pytest.mark.parametrize(
    "layout",
    [lambda a, b: {"state_dict": a, "ema": b}, lambda a, b: prefixed("model.", a) | prefixed("ema.module.", b)],
)
def test_several_sets_of_weights_need_a_choice(nets, tmp_path, refused, numbered, layout):
    torch.save(layout(*(net.network.state_dict() for net in nets[:2])), tmp_path / "two.pt")
    line = refused(
        "evaluate", tmp_path / "two.pt", "--network=compact", "--width=8", "--mean=0", "--std=1", "--images", numbered
    )
    assert "several sets of weights" in line and "ema" in line and "--weights" in line
    assert torch.equal(
        robustlab.load(tmp_path / "two.pt", weights="ema", **FLAGS).network[0].weight, nets[1].network[0].weight
    )


class Lists(nn.Module):
    def __init__(self, classes=2, channels=3, size=8, traceable=True):
        super().__init__()
        self.head, self.traceable = nn.Linear(4, classes), traceable
        self.convs = nn.ModuleList(nn.Conv2d(4 if n else channels, 4, 1) for n in range(4))
        self.norms = nn.ModuleList(nn.BatchNorm2d(4) for _ in range(4))

    def forward(self, maps):
        for conv, norm in zip(self.convs, self.norms, strict=True):
            maps = norm(conv(maps)) if self.traceable or maps.sum().isfinite() else maps
        return self.head(maps.mean((2, 3)))


def test_a_cut_follows_the_data_and_not_the_order_of_registration(monkeypatch):
    monkeypatch.setattr(registry, "_imported", {("networks", "lists"): lambda **sizes: Lists(**sizes, traceable=False)})
    for network in Lists(), Model("lists", "ab", (3, 8, 8)).network:
        assert cut_network(network, 3).layers == ["convs.2", "convs.3", "head"]
        Subnetwork(network, 3)
        assert [(norm.training, norm.weight.requires_grad) for norm in network.norms] == [(False,) * 2] * 2 + [
            (True,) * 2
        ] * 2


def test_hesitant_sensors_that_overrule_the_main_model_are_shown():
    permissive = [{"view": "whole", "sees": sees, "class": name} for sees, name in ("xa", "yb", "zb", "wb")]
    rules = Rules({"permissive": permissive}, "abc")
    graph, signals, main = FactorGraph(rules), torch.tensor([[0.6, 0.45, 0.3, 0.001]]), torch.tensor([[1.0, 0, 0]])
    (answer,) = explain(rules, main, graph(main, signals), signals, graph.rule_weights)
    assert (answer["class"], answer["main"], answer["agreed"]) == ("b", "a", ["whole x => a"])
    assert answer["overruled"] == [
        f"whole {sees} => b (the sensor is only {p}% sure)" for sees, p in (("y", 45.0), ("z", 30.0))
    ]
