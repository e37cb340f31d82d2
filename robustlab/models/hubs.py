"""Published models by name, each through its own library: `timm:`, `hf:`, `torchvision:` and `robustbench:`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from PIL import Image
from torch import Tensor, nn

from robustlab.data.preprocessing import Preprocessing
from robustlab.runtime.errors import FOREIGN_FAULTS, UserError, require, unknown
from robustlab.runtime.extras import import_extra
from robustlab.runtime.files import cache_folder


@dataclass(frozen=True)
class Published:
    """A network that takes normalised images, and what its library says about its input and its classes."""

    network: nn.Module
    mean: list[float]
    std: list[float]
    preprocessing: Preprocessing | None
    class_names: list[str] | None


def imagenet_names() -> list[str]:
    """The 1,000 classes of ImageNet, in the usual order."""
    from torchvision.models import ResNet18_Weights

    return list(ResNet18_Weights.DEFAULT.meta["categories"])


def _timm(name: str, pretrained: bool, classes: int | None) -> Published:
    timm = import_extra("timm", "timm")
    network = timm.create_model(name, pretrained=pretrained, num_classes=classes)
    config = timm.data.resolve_model_data_config(network)
    steps = timm.data.create_transform(**config, normalize=False)
    described = ", ".join(f"{key} {config[key]}" for key in ("input_size", "crop_pct", "crop_mode", "interpolation"))
    names = network.pretrained_cfg.get("label_names") or (imagenet_names() if network.num_classes == 1000 else None)
    preprocessing = Preprocessing(f"timm: {described}", steps)
    return Published(network, list(config["mean"]), list(config["std"]), preprocessing, names)


class _Logits(nn.Module):
    """A Hugging Face model with a plain tensor for its input and its output."""

    wraps_model = True

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        return self.model(pixel_values=images).logits


def _hugging_face(name: str, pretrained: bool, classes: int | None) -> Published:
    transformers = import_extra("transformers", "hf")
    safe: dict[str, Any] = {"trust_remote_code": False}
    config, kind = transformers.AutoConfig.from_pretrained(name, **safe), transformers.AutoModelForImageClassification
    other_classes = classes not in (None, config.num_labels)
    if other_classes:
        config.num_labels = classes
    if pretrained:
        options = {"config": config, "ignore_mismatched_sizes": other_classes, "output_loading_info": True}
        model, loading = kind.from_pretrained(name, **options, **safe)
        require(
            classes or not loading["missing_keys"], f"hf:{name} has no trained classifier; train one, or name another"
        )
    else:
        model = kind.from_config(config, **safe)
    processor = transformers.AutoImageProcessor.from_pretrained(name, **safe)

    def steps(picture: Image.Image) -> Tensor:
        return processor(picture, **unscaled, return_tensors="pt")["pixel_values"][0] / 255

    # Whatever the processor does to a pixel's value is affine, so two flat pictures give its mean and deviation.
    unscaled = {"do_rescale": False, "do_normalize": False}
    black, white = (
        processor(Image.new("RGB", (64, 64), (v, v, v)), return_tensors="pt")["pixel_values"] for v in (0, 255)
    )
    black, white = (flat[0].flatten(1).median(1).values.double() for flat in (black, white))
    mean, std = (values.round(decimals=6).tolist() for values in (-black / (white - black), 1 / (white - black)))
    keys = "size", "crop_size", "crop_pct", "do_center_crop", "resample"
    described = ", ".join(f"{key} {value}" for key, value in processor.to_dict().items() if key in keys)
    preprocessing = Preprocessing(f"{type(processor).__name__}: {described}", steps)
    names = [config.id2label[label] for label in range(config.num_labels)]
    return Published(_Logits(model.float()), mean, std, preprocessing, names)


def _torchvision(name: str, pretrained: bool, classes: int | None) -> Published:
    from torchvision import models
    from torchvision.transforms import functional as steps

    architecture, _, version = name.partition(".")
    if architecture.lower() not in models.list_models(models):
        raise unknown("torchvision classifier", architecture, models.list_models(models))
    versions = models.get_model_weights(architecture)
    if (version := version.upper() or "DEFAULT") not in versions.__members__:
        raise unknown(f"version of {architecture}'s weights", version, versions.__members__)
    weights = versions[version]
    preset, names = weights.transforms(), list(weights.meta["categories"])
    if pretrained and classes in (None, len(names)):
        network = models.get_model(architecture, weights=weights)
    else:
        network = models.get_model(architecture, num_classes=classes or len(names))
        own = network.state_dict()
        theirs = weights.get_state_dict(check_hash=True).items() if pretrained else ()
        network.load_state_dict(
            own | {key: value for key, value in theirs if key in own and value.shape == own[key].shape}
        )

    def crop(picture: Image.Image) -> Tensor:
        resized = steps.resize(picture, preset.resize_size, preset.interpolation)
        return steps.pil_to_tensor(steps.center_crop(resized, preset.crop_size))

    described = f"torchvision: resize {preset.resize_size}, crop {preset.crop_size}, {preset.interpolation.value}"
    return Published(network, preset.mean, preset.std, Preprocessing(described, crop), names)


def _robustbench(name: str, pretrained: bool, classes: int | None) -> Published:
    """`NAME`, or `DATASET/THREAT/NAME`. The defaults are RobustBench's own: cifar10 and Linf."""
    import_extra("robustbench", "robustbench")
    from robustbench.data import get_preprocessing
    from robustbench.model_zoo import model_dicts
    from robustbench.utils import load_model

    def among(kind: str, typed: str, choices: Any) -> Any:
        names = {getattr(choice, "value", choice).lower(): choice for choice in choices}
        if typed.lower() not in names:
            raise unknown(f"RobustBench {kind}", typed, (getattr(choice, "value", choice) for choice in choices))
        return names[typed.lower()]

    *place, name = name.split("/")
    dataset = among("data set", place[0] if place else "cifar10", model_dicts)
    threat = among("threat model", place[1] if len(place) > 1 else "Linf", model_dicts[dataset])
    name = among("model", name, model_dicts[dataset][threat])
    folder = cache_folder() / "robustbench"
    network = load_model(name, folder, dataset, threat) if pretrained else model_dicts[dataset][threat][name]["model"]()
    if classes:
        *_, (place_of_last, last) = ((n, m) for n, m in network.named_modules() if isinstance(m, nn.Linear))
        if last.out_features != classes:
            network.set_submodule(place_of_last, nn.Linear(last.in_features, classes))
    if dataset.value != "imagenet":
        return Published(network, [0.0], [1.0], None, None)
    steps = get_preprocessing(dataset, threat, name, None)
    return Published(
        network, [0.0], [1.0], Preprocessing(f"RobustBench: {' '.join(str(steps).split())}", steps), imagenet_names()
    )


HUBS: dict[str, Callable[[str, bool, int | None], Published]] = {
    "timm": _timm,
    "hf": _hugging_face,
    "torchvision": _torchvision,
    "robustbench": _robustbench,
}


def is_hub_name(name: object) -> bool:
    """Whether `name` starts with one of the hubs' prefixes."""
    hub, colon, _ = str(name).partition(":")
    return bool(colon) and hub.lower() in HUBS


def from_hub(name: str, pretrained: bool = True, classes: int | None = None) -> Published:
    """The model called `name`, such as `timm:resnet18.a1_in1k`. With other `classes`, its last layer is new."""
    hub, _, rest = name.partition(":")
    try:
        return HUBS[hub.lower()](rest, pretrained, classes)
    except UserError:
        raise
    except ImportError as error:
        raise UserError(
            f"{hub} is installed but broken ({error}); install the extra again: pip install '.[{hub}]'"
        ) from None
    except FOREIGN_FAULTS as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"could not load {name}; check its name and your connection ({cause})") from error
