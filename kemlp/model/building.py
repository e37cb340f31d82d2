"""`kemlp.build_pipeline`."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from torch import nn

from kemlp.model.pipeline import Pipeline
from kemlp.model.rules import Rules, load_rules
from robustlab.models.model import Model
from robustlab.runtime.errors import UserError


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
        network: The sensors' architecture.
        width: Channels in its first layer, if not the architecture's usual number.
        widths: The same for single views, such as `{"colour": 16}`.
        shared: One network for each view, rather than one for each sensor.
        digit_reader: Answer the sensors that have a `number` with the paper's multi-digit network.
        hard: Give the graph 0/1 votes, as the paper does, rather than probabilities.
        sweep: Further values of beta. Each gets a graph of its own, which is scored beside the pipeline's.

    Example:
        >>> pipeline = kemlp.build_pipeline(classifier, "signs", width=16)
    """
    model = main if isinstance(main, Model) else getattr(main, "model", None)
    if not isinstance(model, Model):
        raise UserError("the main model must be a named network, so that a checkpoint can rebuild it; register yours")
    rules = rules if isinstance(rules, Rules) else load_rules(str(rules), model.class_names)
    sensors: dict[str, object] = {"views": views, "iterations": iterations, "network": network, "width": width}
    sensors |= {"widths": dict(widths or {}), "shared": shared, "digit_reader": digit_reader}
    pipeline = Pipeline(model.config, rules.plain(), sensors, hard, sweep)
    pipeline.main = copy.deepcopy(model).eval()
    return pipeline
