"""The certified pipeline's stages: main model, local sensors, and the rest of the graph."""

from dataclasses import dataclass, field
from pathlib import Path

import torch

from kemlp.model.building import build_certified_pipeline
from kemlp.model.certified import CertifiedPipeline
from kemlp.model.evidence import draw_evidence
from kemlp.model.rules import rules_path
from kemlp.study import attributes_file, training_images_of
from kemlp.training.graph import GraphTraining
from kemlp.training.local import LocalSettings, LocalTraining
from robustlab.callbacks.robust_accuracy import RobustAccuracy
from robustlab.data.split import Data, title_of
from robustlab.models.model import Model
from robustlab.runs.run import Run
from robustlab.runs.study import ClassifierStudy
from robustlab.runtime.errors import require
from robustlab.runtime.progress import say
from robustlab.runtime.ranks import is_writer


@dataclass
class CertifiedGraph:
    """What the graph holds beside the rules, whose weights are trained with the sensors.

    Args:
        main_weight: Of the main model's vote. A patch can turn that vote, so it takes this much from every proof.
        rarity: Each class's bias is this much for each factor of e by which it is rarer than the commonest.
    """

    main_weight: float = 0
    rarity: float = 0

    def __post_init__(self) -> None:
        require(min(self.main_weight, self.rarity) >= 0, "graph.main_weight and rarity cannot be negative")


@dataclass
class CertifiedStudy(ClassifierStudy):
    """A main model and local sensors, joined by rules, with proofs against patches.

    Args:
        rules: A rules file of ours by name, or the path of your own.
    """

    rules: str = "signs"
    sensors: LocalSettings = field(default_factory=LocalSettings)
    graph: CertifiedGraph = field(default_factory=CertifiedGraph)

    def check(self, data: Data) -> None:
        rules = self._build(self.main.build(data)).rules
        training_images_of(data, rules, self.sensors.attributes)
        for doubt in rules.doubts():
            say(f"Note: {doubt}")

    def files(self) -> dict[str, Path]:
        return {"rules": rules_path(self.rules)}

    def sources(self) -> dict[str, Path]:
        return super().sources() | attributes_file(self.sensors.attributes)

    def train(self, run: Run, data: Data) -> CertifiedPipeline:
        main = self.train_classifier("main", run, data)
        run.begin("sensors")
        pipeline = self._build(main)
        train = training_images_of(data, pipeline.rules, self.sensors.attributes)
        watch = RobustAccuracy([f"certify-patch:size={pipeline.patch}"])
        run.fit(
            "sensors", LocalTraining(pipeline, **self.sensors.arguments()), self.sensors, lambda: train, data.val, watch
        )
        run.solve("graph", pipeline, lambda: self._finish_graph(pipeline, run, data))
        run.record["panels"] = {}
        if is_writer():
            path = run.folder / "plots" / "where-each-rule-finds-its-evidence"
            draw_evidence(pipeline, data.val, path, title_of(data.describe()))
        return pipeline

    @torch.no_grad()
    def _finish_graph(self, pipeline: CertifiedPipeline, run: Run, data: Data) -> None:
        counts = data.train.labels.bincount(minlength=len(data.class_names)).clamp_min(1)
        pipeline.graph.bias.copy_(self.graph.rarity * (counts.max() / counts).log())
        pipeline.graph.main_weight.fill_(self.graph.main_weight)
        GraphTraining(pipeline).to(run.device).measure_sensors(data.val)
        pipeline.cpu()

    def _build(self, main: Model) -> CertifiedPipeline:
        return build_certified_pipeline(main, self.rules, **self.sensors.architecture())
