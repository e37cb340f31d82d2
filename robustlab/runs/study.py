"""What a study is, and the smallest one: a single classifier."""

from dataclasses import dataclass, field
from pathlib import Path

from torch import nn

from robustlab.callbacks.robust_accuracy import RobustAccuracy
from robustlab.data.split import Data
from robustlab.models.model import Model
from robustlab.models.weights import start_file
from robustlab.runs.extra import extra_file
from robustlab.runs.run import Run
from robustlab.training.classifier import Classifier
from robustlab.training.settings import ClassifierSettings


class Study:
    """A dataclass whose fields are the keys of its recipes."""

    def classifier(self) -> ClassifierSettings:
        """How its main model is made, and so how that model's substitutes are."""
        raise NotImplementedError

    def train(self, run: Run, data: Data) -> nn.Module:
        """Run every stage, and return the model for `model.ckpt`. Tables put in `run.record["panels"]` and pictures
        saved in the run's `plots/` appear in its reports."""
        raise NotImplementedError

    def check(self, data: Data) -> None:
        """Refuse, before any training, whatever does not fit `data`."""
        self.classifier().build(data)

    def files(self) -> dict[str, Path]:
        """The user's files that the study reads, by field, to be copied into the run folder."""
        return {}

    def sources(self) -> dict[str, Path]:
        """The files that it takes weights or labels from, by setting. A run resumes only while they are unchanged."""
        starts = {name: getattr(stage, "start_from", None) for name, stage in vars(self).items()}
        files = {f"{name}.start_from": start_file(s)[0] for name, s in starts.items() if s and s != "torchvision"}
        return files | {f"{name}.extra": path for name, s in self.extras().items() if (path := extra_file(s))}

    def extras(self) -> dict[str, str]:
        """Where its stages take extra images from, by stage."""
        return {name: stage.extra for name, stage in vars(self).items() if getattr(stage, "extra", None)}

    def train_classifier(self, stage: str, run: Run, data: Data) -> Model:
        """The stage that trains the study's `classifier`."""
        run.begin(stage)
        model = (plan := self.classifier()).build(data)
        run.fit(stage, Classifier(model, **plan.arguments()), plan, lambda: data.train, data.val, RobustAccuracy())
        return model


@dataclass
class ClassifierStudy(Study):
    """One classifier, trained plainly or adversarially."""

    main: ClassifierSettings = field(default_factory=ClassifierSettings)

    def classifier(self) -> ClassifierSettings:
        return self.main

    def train(self, run: Run, data: Data) -> nn.Module:
        return self.train_classifier("main", run, data)
