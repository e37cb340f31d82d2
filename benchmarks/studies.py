"""What is particular to each study, and `predict` and the report."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import nn

import robustlab
from benchmarks.case import NEW_PROCESS, Case, Inputs, Work, new_process, some
from benchmarks.training import fit, judge_pair, pgd_10_loop
from kemlp.model import grabcut
from kemlp.model.pipeline import Pipeline
from kemlp.model.rules import load_rules
from kemlp.training.sensors import SensorSettings
from robustlab.models import checkpoint
from robustlab.models.model import Model
from robustlab.report.page import save_page
from robustlab.runs.options import open_data
from robustlab.training.adversary import Adversary
from robustlab.training.augment import Augment
from robustlab.training.settings import Training
from semirobust.analysis.dependence import dependence
from semirobust.model.cut import cut_network
from semirobust.model.front_cache import FrontCache
from semirobust.model.readout import linear_back
from semirobust.training.subnetwork import Subnetwork
from semirobust.training.trials import joined

STORED = Training(epochs=20, rate=0.001, balance=0, augment=Augment(warp=0, light=0))
FRESH = Training(epochs=1, batch_size=256, weight_decay=0.15, balance=0, augment=Augment(warp=0, light=0, mirror=0.5))
BACK = 2


def _papers_design(inputs: Inputs) -> Any:
    """Untrained, which takes the same time."""
    names = inputs.data.class_names
    sensors = SensorSettings(views="grabcut", network="gtsrb-cnn", shared=False, digit_reader=True).architecture()
    pipeline = Pipeline(Model("gtsrb-cnn", names).config, load_rules("signs-paper", names).plain(), sensors, hard=True)
    return pipeline.to(inputs.device).eval()


def _forward(paper: bool, views: bool, inputs: Inputs, count: int) -> Work:
    model, images = _papers_design(inputs) if paper else inputs.model(inputs.pipeline), inputs.images(count)[0]

    @torch.no_grad()
    def work() -> None:
        grabcut._segment.cache_clear()
        (model.sensors.views if views else model)(images)

    return work


def _predict(inputs: Inputs, count: int) -> Work:
    return partial(new_process, "robustlab", "predict", inputs.pipeline, inputs.files(count))


def _report(inputs: Inputs, count: int) -> Work:
    attacks = [f"fgsm:eps={eps}/255" for eps in (2, 4, 8, 16)]
    results = robustlab.evaluate(inputs.model(inputs.pipeline), inputs.images(count), attacks, threat="main")
    return partial(save_page, results, inputs.fresh(), "timed")


def _information(inputs: Inputs, count: int) -> Work:
    return partial(dependence, inputs.model(), 3, some(inputs.data.train, count), inputs.data.val, 0)


def _lambda(inputs: Inputs, count: int) -> Work:
    model, train = inputs.model(), some(inputs.data.train, count)
    return lambda: linear_back(model, 3, 2048).fit(train, some(inputs.data.val, 100), lambda images, _: model(images))


def _stored_trial(cached: bool, inputs: Inputs, count: int) -> Work:
    """Without the cache the front is frozen all the same, so it has no backward pass."""
    model, data = Model("resnet50", inputs.data.class_names).to(inputs.device), some(inputs.data.train, count)

    def work() -> None:
        front = FrontCache.of(model, 4, data) if cached else None
        module = Subnetwork(model, 4, **STORED.arguments())
        module.cache = front
        fit(inputs, module, STORED, front.rows(data, inputs.fresh() / "rows") if front else data)

    return work


def _fresh_trial(ours: bool, inputs: Inputs, count: int) -> Work:
    assert inputs.study
    robust, normal = (inputs.model(inputs.study / "stages" / stage) for stage in ("robust", "normal"))
    data = open_data(checkpoint.read(inputs.study).record["data"])
    train = some(data.train, count)

    def work() -> Any:
        model = joined(robust, normal, BACK)
        if ours:
            plan = replace(FRESH, epochs=2, objective="pgd", adversary=Adversary("10/255", 1, ramp=0))
            return fit(inputs, Subnetwork(model, BACK, **plan.arguments()), plan, train), data.val
        (cut := cut_network(model.network, BACK)).freeze()
        return pgd_10_loop(model, train, FRESH, inputs.device, nn.ModuleList(cut.back.values())), data.val

    return work


def cases(inputs: Inputs) -> Iterator[Case]:
    for feature, views in ("views", True), ("classify", False):
        paper: Any = {"kemlp/gtsrb-paper": partial(_forward, True, views)}
        yield Case(feature, "Python", (20, 200), partial(_forward, False, views), paper)
    yield Case("predict", NEW_PROCESS, (1, 300, 3000), _predict)
    yield Case("report", "Python", (100, 1000), _report)
    yield Case("mutual information", "Python", (1000, 10_000), _information)
    yield Case("lambda solve", "Python", (1000, 10_000), _lambda)
    whole: Any = {"the whole network": partial(_stored_trial, False)}
    yield Case("trial, stored attack, ResNet-50", "Python", (1024,), partial(_stored_trial, True), whole)
    if inputs.study:
        yield Case(
            "trial, fresh attacks",
            "Python",
            (16_384,),
            partial(_fresh_trial, True),
            {"torchattacks loop": partial(_fresh_trial, False)},
            judge_pair,
        )
