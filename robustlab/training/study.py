"""What a study is, and the smallest one: a single classifier."""

from dataclasses import dataclass, field
from pathlib import Path

from torch import nn

from robustlab.callbacks.robust_accuracy import RobustAccuracy
from robustlab.classifier import Classifier, ClassifierSettings
from robustlab.data import Data
from robustlab.training.run import Run


@dataclass
class ClassifierStudy:
    """One classifier, trained plainly or adversarially. A study's fields are the keys of its recipes."""

    main: ClassifierSettings = field(default_factory=ClassifierSettings)

    def check(self, data: Data) -> None:
        """Refuse, before any training, whatever does not fit `data`."""
        self.main.build(data)

    def files(self) -> dict[str, Path]:
        """The user's files that the study reads, by field, to be copied into the run folder."""
        return {}

    def train(self, run: Run, data: Data) -> nn.Module:
        """Run every stage, and return the model for `model.ckpt`."""
        run.begin("main")
        module = Classifier(self.main.build(data), self.main)
        run.fit("main", module, lambda: data.train, data.val, RobustAccuracy(model=lambda module: module.model))
        return module.model
