"""The stages of the subnetwork study: normal, robust, trials, dependence."""

import copy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from torch import nn

from robustlab.attacks.core.guard import isolated
from robustlab.callbacks.robust_accuracy import RobustAccuracy
from robustlab.data.split import Data, title_of
from robustlab.models.layers import layers_of
from robustlab.models.model import Model
from robustlab.models.weights import load_start
from robustlab.runs.run import Run
from robustlab.runs.study import Study
from robustlab.runtime.errors import require
from robustlab.runtime.ranks import is_writer
from robustlab.training.classifier import Classifier
from robustlab.training.settings import ClassifierSettings, Training
from semirobust.analysis import plots, words
from semirobust.analysis.dependence import dependence
from semirobust.analysis.findings import Finding, Information, Score, panels
from semirobust.analysis.gamma import gammas
from semirobust.model.cut import block_edges, cut_network
from semirobust.model.readout import linear_back
from semirobust.training.protocol import AttackProtocol, ProtocolSettings
from semirobust.training.trials import Trials, TrialSettings, joined


@dataclass
class RobustSettings(Training):
    """Adversarial training of every layer, from the normal model's weights.

    Args:
        start_from: Start from this run, checkpoint or state dict instead. With 0 epochs it is the robust model.
    """

    start_from: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.epochs or self.steps or self.start_from, "epochs must be at least 1, unless start_from is given")


@dataclass
class AnalysisSettings:
    """Images for what is measured after the trials; 0 leaves a measurement out.

    Args:
        rho: Test images for mutual information.
        linear: Training images for the linear back.
        gamma: Test images on which each layer's readout is attacked. It is fitted on eight times as many.
        features: The most that the linear back may read.
    """

    rho: int = 10_000
    linear: int = 20_000
    gamma: int = 500
    features: int = 8192

    def __post_init__(self) -> None:
        require(min(vars(self).values()) >= 0, "analysis settings cannot be negative")


@dataclass
class SemirobustStudy(Study):
    """A robust front joined to a normal back, which is then tuned.

    Args:
        backs: Each size of back to try, in layers or as its first module's name; or [blocks] for every block's edge.
        choose: The back that gives model.ckpt: the `first`, or by `validation` the smallest that converged, and
            failing that the most accurate.
    """

    backs: list[int | str] = field(default_factory=lambda: [4])
    choose: Literal["first", "validation"] = "first"
    normal: ClassifierSettings = field(default_factory=ClassifierSettings)
    robust: RobustSettings = field(default_factory=lambda: RobustSettings(objective="pgd"))
    trials: TrialSettings = field(default_factory=lambda: TrialSettings(objective="pgd"))
    protocol: ProtocolSettings = field(default_factory=ProtocolSettings)
    analysis: AnalysisSettings = field(default_factory=AnalysisSettings)

    def classifier(self) -> ClassifierSettings:
        return self.normal

    def check(self, data: Data) -> None:
        model = self.normal.build(data)
        depths = [len(cut_network(model.network, back).layers) for back in self._backs(model)]
        require(depths and len(set(depths)) == len(depths), "backs must list one or more different sizes")
        require(not (self.protocol.stored and self.normal.contrast), "a stored attack needs a fixed mean and std")
        if self.robust.start_from:
            load_start(model, self.robust.start_from)

    def train(self, run: Run, data: Data) -> nn.Module:
        normal = self.train_classifier("normal", run, data)
        protocol = AttackProtocol(self.protocol, run, data, normal)
        robust = copy.deepcopy(normal).requires_grad_(True).train()
        if self.robust.start_from:
            load_start(robust, self.robust.start_from)
        plan = replace(self.robust, objective="plain", attack=None) if protocol.stored else self.robust
        monitor = RobustAccuracy(["clean" if protocol.stored else self.protocol.validation], limit=256)
        run.fit("robust", Classifier(robust, **plan.arguments()), plan, lambda: protocol.train, protocol.val, monitor)
        target = run.keep("target", lambda: protocol.validate(robust))
        backs = self._backs(robust)
        deepest = max(len(cut_network(robust.network, back).layers) for back in backs)
        models = {"normal": normal, "robust": robust}
        shared = run.keep("dependence", partial(self._dependence, protocol, models, deepest))
        results = [self._study_back(back, protocol, normal, robust, target, shared) for back in backs]
        findings, (chosen, model) = [finding for finding, _ in results], self._chosen(results)
        seconds = run.summary("robust").get("seconds")
        times = words.times(findings, seconds)
        tables = {"Accuracy on test images": words.figures(findings, protocol.stored), "Training time": times}
        run.record["panels"] = {title: rows for title, rows in tables.items() if rows} | panels(
            findings, protocol.stored
        )
        run.record["finding"] = words.sentence(chosen, len(layers_of(robust)), seconds, protocol.stored)
        if is_writer():
            title = title_of(data.describe()) + ", stored attack" * protocol.stored
            plots.draw(findings, times, target, run.folder / "plots", title)
        return model

    def _backs(self, model: Model) -> list[int | str]:
        return [*block_edges(model)] if self.backs == ["blocks"] else self.backs

    def _chosen(self, results: list[tuple[Finding, Model]]) -> tuple[Finding, Model]:
        if self.choose == "first":
            return results[0]
        if converged := [each for each in results if each[0].best["converged"]]:
            return min(converged, key=lambda each: each[0].depth)
        return max(results, key=lambda each: each[0].best["validation"])

    def _study_back(
        self,
        back: int | str,
        protocol: AttackProtocol,
        normal: Model,
        robust: Model,
        target: float,
        known: dict[str, Information],
    ) -> tuple[Finding, Model]:
        """Validation accuracy picks the best trial, and only that one meets the test images."""
        trials, depth = (
            Trials(self.trials, protocol, normal, robust, back),
            len(cut_network(robust.network, back).layers),
        )
        tried = [trials.run(number, target) for number in range(1, self.trials.count + 1)]
        trials.close()
        tuned = max(tried, key=lambda trial: trial[1]["validation"])[0]
        models = {"normal": normal, "robust": robust, "joined": joined(robust, normal, back)}
        scored = models | {"tuned": tuned} | {kind: trials.control(kind) for kind in self.trials.controls}
        shared = "normal", "robust", "longer"
        scores = {name: protocol.score(name if name in shared else f"{back}-{name}", m) for name, m in scored.items()}
        if self.analysis.linear:
            scores |= self._linear_back(protocol, robust, depth)
        own = {"joined": models["joined"]} | {f"trial {number}": model for number, (model, _) in enumerate(tried, 1)}
        information = {name: dict(list(layers.items())[-depth:]) for name, layers in known.items()}
        information |= protocol.run.keep(f"back-{back}-dependence", partial(self._dependence, protocol, own, depth))
        finding = Finding(depth, scores, [summary for _, summary in tried], information)
        if count := self.analysis.gamma:
            finding.gammas = protocol.run.keep(
                f"back-{back}-gamma", partial(gammas, tuned, depth, protocol, 8 * count, count)
            )
        return finding, tuned

    def _dependence(self, protocol: AttackProtocol, models: dict[str, Model], depth: int) -> dict[str, Information]:
        information: dict[str, Information] = {name: {} for name in models}
        for name, model in models.items() if self.analysis.rho else []:
            images = protocol.examples(model, protocol.test, self.analysis.rho)
            with isolated(model.to(protocol.run.device), protocol.run.device, 0):
                information[name] = dependence(model, depth, images, protocol.val, protocol.run.seed)
        return information

    def _linear_back(self, protocol: AttackProtocol, robust: Model, depth: int) -> dict[str, Score]:
        """The supplement's lambda algorithm, fitted to the robust logits on training images, and its random control."""
        run, stage = protocol.run, f"linear-{depth}"
        readout = linear_back(robust.to(run.device), depth, self.analysis.features)

        def solve() -> None:
            train, val = (
                protocol.examples(robust, data, self.analysis.linear) for data in (protocol.train, protocol.val)
            )
            with isolated(readout, run.device, 0):
                readout.fit(train, val, lambda images, _: robust(images))

        run.solve(stage, readout, solve)
        scores = {"linear": protocol.score(stage, readout)}
        run.begin(f"{stage}-random")
        for weight in readout.linear.parameters():
            nn.init.normal_(weight)
        return scores | {"linear, random": protocol.score(f"{stage}-random", readout)}
