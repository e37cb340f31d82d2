"""`kemlp.build_pipeline` and `kemlp.build_certified_pipeline`."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import torch
from torch import nn

from kemlp.model.certified import CertifiedPipeline
from kemlp.model.pipeline import Pipeline
from kemlp.model.rules import Rules, load_rules
from robustlab.models.hubs import from_hub, is_hub_name
from robustlab.models.model import Model
from robustlab.models.weights import load_pretrained
from robustlab.runtime.errors import UserError
from robustlab.runtime.text import number


def build_pipeline(
    main: nn.Module,
    rules: str | Path | Rules = "signs",
    *,
    views: Literal["radial", "grabcut"] = "radial",
    iterations: int = 5,
    network: str = "compact",
    width: int | None = None,
    widths: Mapping[str, int] | None = None,
    shared: bool = True,
    digit_reader: bool = False,
    abstain: Mapping[str, float | str] | None = None,
    hard: bool = False,
    sweep: Sequence[float] = (),
) -> Pipeline:
    """Put a copy of a trained main model together with new sensors and a new factor graph.

    Train the sensors with `SensorTraining`, and then the graph with `GraphTraining`.

    Args:
        main: A `robustlab.Classifier` with a named network, or its `.model`, or what `robustlab.load` made of either.
        rules: One of our rules files by name, the path of your own, or `Rules`.
        views: `radial` for the differentiable views, or `grabcut` for the paper's border and Canny content.
        iterations: Of GrabCut.
        network: The sensors' architecture. One such as `timm:resnet18.a1_in1k` starts from its pretrained weights.
        width: Channels in its first layer, if not the architecture's usual number.
        widths: The same for single views, such as `{"colour": 16}`.
        shared: One network for each view, rather than one for each sensor.
        digit_reader: Answer the sensors that have a `number` with the paper's multi-digit network.
        abstain: By view, the contrast below which its sensors begin to abstain, such as `{"border": "5/255"}`.
        hard: Give the graph 0/1 votes, as the paper does, rather than probabilities.
        sweep: Further values of beta. Each gets a graph of its own, which is scored beside the pipeline's.

    Example:
        >>> pipeline = kemlp.build_pipeline(classifier, "signs", width=16)
    """
    model, rules = _main_and_rules(main, rules)
    sensors: dict[str, object] = {"views": views, "iterations": iterations, "network": network, "width": width}
    sensors |= {"widths": dict(widths or {}), "shared": shared, "digit_reader": digit_reader}
    if abstain:
        sensors["abstain"] = {view: number(least) for view, least in abstain.items()}
    if pretrained := is_hub_name(network):
        with torch.device("cpu"):
            published = from_hub(network)
        sensors["normalisation"] = [published.mean, published.std]
    pipeline = Pipeline(model.config, rules.plain(), sensors, hard, sweep)
    pipeline.main = copy.deepcopy(model).eval()
    for trunk in pipeline.sensors.networks if pretrained and not pipeline.rates.is_meta else []:
        load_pretrained(trunk, published.network.state_dict(), Path(network))
    return pipeline


def build_certified_pipeline(
    main: nn.Module,
    rules: str | Path | Rules = "signs",
    *,
    patch: int = 7,
    window: int | None = None,
    stride: int | None = None,
    width: int = 128,
    depth: int = 2,
) -> CertifiedPipeline:
    """Put a copy of a trained main model together with new local sensors. Train them with `LocalTraining`.

    Args:
        main: As for `build_pipeline`, and so are `rules`.
        patch: The side of the patch to train against, in pixels. Any other can be certified too.
        window: The side of each window that votes; by default 3/16 of the image's.
        stride: The pixels between windows; by default 1/16 of the image's side.
        width: Of the network that reads a window.
        depth: Its hidden layers after the first.

    Example:
        >>> pipeline = kemlp.build_certified_pipeline(classifier, "signs", patch=7)
    """
    model, rules = _main_and_rules(main, rules)
    side = model.shape[1]
    sensors = {"window": window or max(side * 3 // 16, 2), "stride": stride or max(side // 16, 1)}
    pipeline = CertifiedPipeline(model.config, rules.plain(), sensors | {"width": width, "depth": depth}, patch)
    pipeline.main = copy.deepcopy(model).eval()
    return pipeline


def _main_and_rules(main: nn.Module, rules: str | Path | Rules) -> tuple[Model, Rules]:
    model = main if isinstance(main, Model) else getattr(main, "model", None)
    if not isinstance(model, Model):
        raise UserError("the main model must be a named network, so that a checkpoint can rebuild it; register yours")
    return model, rules if isinstance(rules, Rules) else load_rules(str(rules), model.class_names)
