"""KEMLP's three stages: main model, sensors, factor graph."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from kemlp.grabcut import GrabCutViews
from kemlp.graph_fitting import GraphSettings, fit_graph
from kemlp.pipeline import Pipeline
from kemlp.rules import load_rules, rules_path
from kemlp.sensor_training import SensorSettings, SensorTraining
from robustlab.callbacks.robust_accuracy import RobustAccuracy
from robustlab.data import Data, Split
from robustlab.training.run import Run
from robustlab.training.study import ClassifierStudy


@dataclass
class KemlpStudy(ClassifierStudy):
    """A main model and sensors, joined by rules.

    Args:
        rules: A rules file of ours by name, or the path of your own.
    """

    rules: str = "signs"
    sensors: SensorSettings = field(default_factory=SensorSettings)
    graph: GraphSettings = field(default_factory=GraphSettings)

    def check(self, data: Data) -> None:
        main = self.main.build(data)
        with torch.device("meta"):
            self._build(main.config, data)

    def files(self) -> dict[str, Path]:
        return {"rules": rules_path(self.rules)}

    def train(self, run: Run, data: Data) -> Pipeline:
        main = self.train_classifier("main", run, data)
        run.begin("sensors")
        pipeline = self._build(main.config, data)
        pipeline.main.load_state_dict(main.state_dict())

        def images() -> Split:
            split, views = data.train[data.train.sample(self.sensors.limit)], pipeline.sensors.views
            return Split(views.stored(split.images), split.labels) if isinstance(views, GrabCutViews) else split

        watched = [{"attack": "clean", "limit": 256}] if pipeline.costly else None
        monitor = RobustAccuracy(watched, model=lambda module: module.model)
        run.fit("sensors", SensorTraining(pipeline, self.sensors), images, data.val, monitor)
        run.solve("graph", pipeline, lambda: fit_graph(pipeline, data.val, self.graph, run.device))
        return pipeline

    def _build(self, main: dict[str, object], data: Data) -> Pipeline:
        rules = load_rules(self.rules, data.class_names)
        return Pipeline(main, rules.plain(), self.sensors.architecture(), self.graph.hard)
