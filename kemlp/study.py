"""KEMLP's stages: main model, its defence, sensors, factor graph, theory."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from kemlp.model.building import build_pipeline
from kemlp.model.grabcut import GrabCutViews
from kemlp.model.pipeline import Pipeline
from kemlp.model.rules import Rules, rules_path
from kemlp.theory.panels import TheorySettings, theory_panels
from kemlp.training.attributes import with_attributes
from kemlp.training.defences import Defence
from kemlp.training.graph import GraphSettings, GraphTraining
from kemlp.training.sensors import SensorSettings, SensorTraining
from robustlab.callbacks.robust_accuracy import RobustAccuracy
from robustlab.data.split import Data, Split
from robustlab.evaluation.battery import Item, choose
from robustlab.evaluation.runner import run_battery
from robustlab.evaluation.settings import Settings
from robustlab.models import checkpoint
from robustlab.models.model import Model
from robustlab.models.weights import start_file
from robustlab.report.metric_names import scalars
from robustlab.runs.run import Run
from robustlab.runs.study import ClassifierStudy
from robustlab.runtime.errors import require
from robustlab.runtime.progress import say
from robustlab.training.classifier import Classifier


def training_images_of(data: Data, rules: Rules, attributes: str | None) -> Split:
    """The training images, with any answers that a file of `attributes` gives for them."""
    return with_attributes(data.train, rules, Path(attributes)) if attributes else data.train


def attributes_file(attributes: str | None) -> dict[str, Path]:
    """That file, as one of a study's `sources`."""
    return {"sensors.attributes": Path(attributes)} if attributes else {}


@dataclass
class KemlpStudy(ClassifierStudy):
    """A main model and sensors, joined by rules.

    Args:
        rules: A rules file of ours by name, or the path of your own.
    """

    rules: str = "signs"
    defence: Defence = field(default_factory=lambda: Defence(epochs=4, rate=0.003))
    sensors: SensorSettings = field(default_factory=SensorSettings)
    graph: GraphSettings = field(default_factory=GraphSettings)
    theory: TheorySettings = field(default_factory=TheorySettings)

    def check(self, data: Data) -> None:
        main = self.main.build(data)
        with torch.device("meta"):
            pipeline = self._build(main)
        if self.sensors.reuse:
            self._reused(pipeline, data)
        training_images_of(data, pipeline.rules, self.sensors.attributes)
        for doubt in pipeline.rules.doubts():
            say(f"Note: {doubt}")

    def files(self) -> dict[str, Path]:
        return {"rules": rules_path(self.rules)}

    def sources(self) -> dict[str, Path]:
        reused = {"sensors.reuse": start_file(self.sensors.reuse)[0]} if self.sensors.reuse else {}
        return super().sources() | reused | attributes_file(self.sensors.attributes)

    def train(self, run: Run, data: Data) -> Pipeline:
        main = self._reused_main(run) or self.train_classifier("main", run, data)
        if self.defence.name != "plain":
            module = Classifier(main, **self.defence.training().arguments())
            run.fit("defence", module, self.defence, lambda: data.train, data.val, RobustAccuracy())
        run.begin("sensors")
        pipeline = self._build(main)
        run.record["trained_on"] = data.train.digest()
        self._train_sensors(pipeline, run, data)
        run.solve("graph", pipeline, lambda: self._fit_graph(pipeline, run, data.val))
        if self.theory.limit:
            run.record["panels"] = run.keep(
                "theory", lambda: theory_panels(pipeline, data.val, self.theory, run.device)
            )
        return pipeline

    def _train_sensors(self, pipeline: Pipeline, run: Run, data: Data) -> None:
        def images() -> Split:
            split, views = training_images_of(data, pipeline.rules, self.sensors.attributes), pipeline.sensors.views
            split = split[split.sample(self.sensors.limit)]
            return (
                replace(split, images=views.stored(split.images), mapping=None)
                if isinstance(views, GrabCutViews)
                else split
            )

        if self.sensors.reuse:
            run.solve("sensors", pipeline, lambda: pipeline.sensors.load_state_dict(self._reused(pipeline, data)))
        elif pipeline.sensors.networks or pipeline.sensors.reader:
            module = SensorTraining(pipeline, **self.sensors.arguments())
            val = data.val[data.val.sample(256)] if pipeline.costly else data.val
            run.fit("sensors", module, self.sensors, images, val, RobustAccuracy(_watched(pipeline)))

    def _fit_graph(self, pipeline: Pipeline, run: Run, val: Split) -> None:
        module = GraphTraining(pipeline, **self.graph.arguments()).to(run.device)
        if self.graph.fit:
            module.fit_exactly(val)
        else:
            module.measure_sensors(val)
            for graph, _ in module.graphs():
                graph.main_weight.data.fill_(1)
        results = run_battery(pipeline, val, choose(None, _watched(pipeline), None, default="quick"), Settings())
        run.log("graph", {f"val/{name}": value for name, value in scalars(results).items()})
        pipeline.cpu()

    def _reused_main(self, run: Run) -> Model | None:
        """The plain main model of the run that the sensors come from, if this run would train the same one."""
        if not self.sensors.reuse or not (path := Path(self.sensors.reuse, "stages/main/model.ckpt")).is_file():
            return None
        source = checkpoint.read(path)
        made_alike = all(source.record.get(key) == run.record[key] for key in ("substitute", "seed", "made_with"))
        if not made_alike or self.main.start_from:  # the file that it started from may have changed since
            return None
        run.solve("main", source.model, lambda: None)
        return source.model

    def _reused(self, pipeline: Pipeline, data: Data) -> dict[str, Any]:
        """Sensors that were trained on other images might have seen this run's validation or test images."""
        source = checkpoint.read(name := str(self.sensors.reuse))
        require(isinstance(source.model, Pipeline), f"{name} is not a KEMLP pipeline, so it has no sensors to reuse")
        configs: list[dict[str, Any]] = [source.model.config, pipeline.config]
        # Abstention plays no part in training.
        theirs, ours = (config | {"sensors": config["sensors"] | {"abstain": None}} for config in configs)
        differing = [key for key in ("rules", "sensors") if theirs[key] != ours[key]]
        require(not differing, f"cannot reuse the sensors of {name}: it has other {' and '.join(differing)} settings")
        same = source.record.get("trained_on") == data.train.digest()
        require(same, f"cannot reuse the sensors of {name}: they were trained on other images")
        return source.model.sensors.state_dict()

    def _build(self, main: Model) -> Pipeline:
        graph: dict[str, Any] = {"hard": self.graph.hard, "sweep": self.graph.sweep}
        return build_pipeline(main, self.rules, **self.sensors.architecture(), **graph)


def _watched(pipeline: Pipeline) -> list[Item] | None:
    """The attacks on validation images: the `quick` battery, unless the pipeline is too slow for it."""
    return [{"attack": "clean", "limit": 256}] if pipeline.costly else None
