"""Models by name and from other people's files."""

import importlib.util

import pytest
import torch
import torchvision
from PIL import Image
from test_callback import QUIET
from torch import nn

import robustlab
from robustlab.models.model import build_network
from robustlab.runtime.lightning import pl

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture
def photos(tmp_path):
    """Two of ImageNet's classes, in synset folders, as oblong pictures."""
    for number, synset in enumerate(["n01440764", "n03445777"] * 2):
        (tmp_path / "photos" / synset).mkdir(parents=True, exist_ok=True)
        pixels = torch.rand(9, 12, 3).mul(255).byte().numpy()
        Image.fromarray(pixels).resize((300, 200)).save(tmp_path / "photos" / synset / f"{number}.png")
    return tmp_path / "photos"


@pytest.fixture
def local_weights(tmp_path, monkeypatch):
    """A torchvision model whose weights lie where a download would have put them."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    weights, network = torchvision.models.SqueezeNet1_1_Weights.DEFAULT, torchvision.models.squeezenet1_1().eval()
    (folder := tmp_path / "torch/hub/checkpoints").mkdir(parents=True)
    network.classifier[1].bias.data[574] = 5
    torch.save(network.state_dict(), folder / weights.url.rpartition("/")[2])
    return network, weights.transforms()


def test_a_torchvision_model_brings_its_own_crop_normalisation_and_classes(local_weights, photos, tmp_path):
    (network, transforms), model = local_weights, robustlab.load("torchvision:squeezenet1_1")
    picture = Image.open(next(photos.rglob("*.png")))
    assert torch.allclose(
        model(model.preprocessing(picture)[None] / 255), network(transforms(picture)[None]), atol=1e-5
    )
    results = robustlab.evaluate_run("torchvision:squeezenet1_1", ["clean"], images=photos, out=tmp_path / "out")
    assert {name: row["clean"] for name, row in results.rows[0]["per_class"].items()} == {"tench": 0, "golf ball": 1}
    assert torch.equal(
        results.examples["clean", "none"][0][0], model.preprocessing(Image.open(photos / "n01440764/0.png")) / 255
    )
    assert results.about["model"]["size"] == 224 and any("among all 1000 outputs" in note for note in results.notes)


def test_a_hubs_network_is_trained_from_its_weights_and_reloads(local_weights, signs, batch, tmp_path):
    module = robustlab.Classifier("torchvision:squeezenet1_1", rate=1e-9)
    trainer = pl.Trainer(accelerator="cpu", max_steps=1, **QUIET)
    trainer.fit(module, signs)
    assert torch.allclose(module.model.network.features[0].weight, local_weights[0].features[0].weight, atol=1e-6)
    assert module.model.config["std"] == [0.229, 0.224, 0.225]
    trainer.save_checkpoint(tmp_path / "tuned.ckpt")
    assert torch.equal(robustlab.load(tmp_path / "tuned.ckpt")(batch[0]), module.eval()(batch[0]))


def test_a_file_of_weights_for_a_hubs_architecture(tmp_path, batch):
    timm = pytest.importorskip("timm")
    network = timm.create_model("resnet10t", num_classes=7).eval()
    torch.save({"state_dict": network.state_dict()}, tmp_path / "mine.pt")
    model = robustlab.load(tmp_path / "mine.pt", network="timm:resnet10t")
    assert torch.allclose(model(batch[0]), network((batch[0] - model.mean) / model.std)) and model.preprocessing


@pytest.fixture
def zoo():
    """RobustBench's own architectures. torchattacks installs a copy of that package."""
    if not importlib.util.find_spec("robustbench"):
        pytest.skip("robustbench is not installed")
    return pytest.importorskip("robustbench.model_zoo.architectures")


def bottleneck(zoo):
    """Their network passes an argument that their own bottleneck block does not take."""

    class Block(zoo.resnet.PreActBottleneck):
        def __init__(self, *sizes, out_shortcut):
            super().__init__(*sizes)

    return Block


THEIRS = {
    "wrn-16-2": lambda zoo: zoo.wide_resnet.WideResNet(16, 5, 2, sub_block1=True),
    "wrn-10-1": lambda zoo: zoo.wide_resnet.WideResNet(10, 5, 1, bias_last=False),
    "dm-wrn-16-2": lambda zoo: zoo.dm_wide_resnet.DMWideResNet(5, 16, 2, nn.SiLU, (0, 0, 0), (1, 1, 1)),
    "dm-preact-resnet18-relu": lambda zoo: zoo.dm_wide_resnet.DMPreActResNet(5, mean=(0, 0, 0), std=(1, 1, 1)),
    "preact-resnet18": lambda zoo: zoo.resnet.PreActResNet(zoo.resnet.PreActBlockV2, [2] * 4, 5, bn_before_fc=True),
    "preact-resnet10-rawskip-nobn": lambda zoo: zoo.resnet.PreActResNet(zoo.resnet.PreActBlock, [1] * 4, 5),
    "preact-resnet50-nobn": lambda zoo: zoo.resnet.PreActResNet(bottleneck(zoo), [3, 4, 6, 3], 5),
}


@pytest.mark.parametrize("name", THEIRS)
def test_robustbenchs_weights_give_robustbenchs_logits(zoo, batch, tmp_path, name):
    network, images = THEIRS[name](zoo), batch[0][:2]
    network(batch[0][:4])  # so that its batch statistics are not the initial ones
    torch.save(network.state_dict(), tmp_path / "theirs.pt")
    ours = robustlab.load(tmp_path / "theirs.pt", network=name, mean=[0], std=[1])
    assert torch.allclose(ours(images), network.eval()(images), atol=1e-4)


def test_a_robustbench_model_loads_by_name_from_its_cache(zoo, batch, tmp_path, monkeypatch):
    from robustbench.model_zoo.cifar10 import Wong2020FastNet

    monkeypatch.setenv("ROBUSTLAB_CACHE", str(tmp_path))
    (folder := tmp_path / "robustbench/cifar10/Linf").mkdir(parents=True)
    torch.save((network := Wong2020FastNet().eval()).state_dict(), folder / "Wong2020Fast.pt")
    models = (
        robustlab.load("robustbench:wong2020fast"),
        robustlab.load(folder / "Wong2020Fast.pt", network="preact-resnet18-rawskip-nobn"),
    )
    assert all(torch.allclose(model(batch[0][:2]), network(batch[0][:2]), atol=1e-4) for model in models)
    with pytest.raises(robustlab.UserError, match="did you mean 'Wong2020Fast'"):
        robustlab.load("robustbench:cifar10/Linf/Wong2020Fats")


def test_the_weights_of_a_deeper_network_are_refused(tmp_path):
    torch.save(build_network("wrn-16-1", 10, 3, 32).state_dict(), tmp_path / "deep.pt")
    for name, cause in (
        ("wrn-10-1", "does not fit"),
        ("resnet20", "does not fit"),
        ("wrn-11-1", "depth is"),
        ("wrn-16-1-mish", "option"),
    ):
        with pytest.raises(robustlab.UserError, match=cause):
            robustlab.load(tmp_path / "deep.pt", network=name, mean=[0], std=[1])


def test_weights_in_the_old_format_are_named_as_such_and_open_when_trusted(tmp_path):
    network = build_network("lenet", 3, 3, 32)
    torch.save(network.state_dict(), path := tmp_path / "old.th", _use_new_zipfile_serialization=False)
    with pytest.raises(robustlab.UserError, match=r"before PyTorch 1\.6.*--trust"):
        robustlab.load(path, network="lenet", mean=[0], std=[1])
    opened, images = robustlab.load(path, network="lenet", mean=[0], std=[1], trust=True), torch.rand(2, 3, 32, 32)
    assert torch.allclose(opened(images), network(images))


SAVERS = {
    "TorchScript": lambda model, images, path: torch.jit._trace.trace(model, images).save(path),
    "torch.export": lambda model, images, path: torch.export.save(torch.export.export(model, (images,)), path),
    "Python object": lambda model, images, path: torch.save(model, path),
}


@pytest.mark.parametrize("kind", SAVERS)
def test_a_program_is_opened_only_when_it_is_trusted(model, batch, tmp_path, refused, kind):
    SAVERS[kind](model, batch[0][:5], path := tmp_path / "model.pt2")
    line = refused("evaluate", path, "--data.name=drawn-signs")
    assert kind in line and "--trust" in line
    data = {"name": "drawn-signs", "train_size": 1, "val_size": 1, "test_size": 48}
    ours = robustlab.evaluate_run(path, ["pgd:eps=4/255,steps=5"], data=data, trust=True).rows[0]
    assert ours["per_class"] == robustlab.evaluate(model, batch, ["pgd:eps=4/255,steps=5"]).rows[0]["per_class"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("torchvision:resnet19", "did you mean 'resnet18'"),
        ("torchvision:resnet18.v9", "IMAGENET1K_V1"),
        ("timm:no_such_net", "check its name"),
    ],
)
def test_a_name_that_cannot_load_gets_one_line(refused, photos, name, cause):
    assert cause in refused("evaluate", name, "--images", photos)


def own_pipeline(name):
    """The library's own model, and its own way from a picture to that model's input."""
    if name.startswith("timm:"):
        import timm

        network = timm.create_model(name.removeprefix("timm:"), pretrained=True).eval()
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
        return lambda picture: network(transform(picture)[None])
    import transformers

    network = transformers.AutoModelForImageClassification.from_pretrained(name.removeprefix("hf:")).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(name.removeprefix("hf:"))
    return lambda picture: network(**processor(picture, return_tensors="pt")).logits


@pytest.mark.real_data
@pytest.mark.parametrize(
    ("name", "limit"),
    [("timm:resnet18.a1_in1k", 300), ("hf:google/vit-base-patch16-224", 40), ("hf:microsoft/resnet-50", 20)],
)
def test_a_hubs_model_agrees_image_for_image_with_its_librarys_pipeline(real_data, tmp_path, name, limit):
    from timm.data import ImageNetInfo

    root, pipeline = real_data("imagenette-part.zip"), own_pipeline(name)
    results = robustlab.evaluate_run(
        name, ["clean"], data={"name": "imagenette", "root": root}, limit=limit, out=tmp_path
    )
    verdicts, files = results.verdicts["main", "clean", "none"], sorted(root.glob("*/val/*/*"))
    model, synsets = robustlab.load(name), ImageNetInfo().label_names()
    for position, label, right in zip(verdicts.index, verdicts.labels, verdicts.clean, strict=True):
        with torch.no_grad():
            logits = pipeline(picture := Image.open(files[position]).convert("RGB"))
            assert synsets[label] == files[position].parent.name and right == (logits.argmax() == label)
            assert position % 10 or torch.allclose(model(model.preprocessing(picture)[None] / 255), logits, atol=1e-3)
    assert results.rows[0]["clean"] > 0.6
