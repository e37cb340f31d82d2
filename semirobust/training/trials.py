"""The trials of the paper's Algorithm 1, and their controls."""

import copy
import math
import shutil
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal

import torch
from torch import nn

from robustlab.attacks.core.checks import is_right
from robustlab.attacks.core.guard import isolated
from robustlab.callbacks.frozen_front import FrozenFrontCheck
from robustlab.data.split import Split
from robustlab.models.layers import layers_of
from robustlab.models.model import Model
from robustlab.runtime.errors import require
from robustlab.runtime.ranks import barrier, is_writer
from robustlab.training.augment import Augment
from robustlab.training.module import model_in
from robustlab.training.settings import Training
from semirobust.model.cut import cut_network, network_of, take_back
from semirobust.model.front_cache import FrontCache
from semirobust.training.convergence import Convergence
from semirobust.training.protocol import AttackProtocol
from semirobust.training.subnetwork import Subnetwork

Control = Literal["normal-front", "clean-back", "random-back", "longer"]


@dataclass
class TrialSettings(Training):
    """Training the back behind the frozen robust front.

    Args:
        count: Trials for each size of back (the paper's T). `epochs` is its E.
        tolerance: A trial has converged within this many points of the robust model's validation accuracy (its k).
        controls: One further trial of each kind: a `normal-front`; a `clean-back`, tuned without attacks; a
            `random-back`; or `longer`, the whole robust model given the same epochs.
    """

    count: int = 3
    tolerance: float = 0.5
    controls: list[Control] = field(default_factory=list)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.count >= 1 and (self.epochs or self.steps), "there must be at least 1 trial of at least 1 epoch")


def joined(front: nn.Module, normal: nn.Module, back: int | str) -> Any:
    """A new model with the front of one model and the back of another.

    Args:
        front: A model or a `robustlab.Classifier`; usually a robust one, trained from the weights of `normal`.
        normal: A model of the same architecture.
        back: The number of layers to take from `normal`, counted from the output, or the name of the first module.

    Example:
        >>> model = semirobust.joined(robust, normal, back=3)
    """
    model = copy.deepcopy(model_in(front))
    take_back(network_of(model), network_of(model_in(normal)), back)
    return model.eval()


class Trials:
    """Every trial for one size of back."""

    def __init__(
        self, settings: TrialSettings, protocol: AttackProtocol, normal: Model, robust: Model, back: int | str
    ) -> None:
        self.settings, self.protocol, self.normal, self.robust, self.back = settings, protocol, normal, robust, back
        self._rows, self._scratch = cache(self._front_rows), protocol.run.folder / "stages" / ".front"

    def close(self) -> None:
        """Delete the front's stored outputs, once every rank is done with them."""
        self._rows.cache_clear()
        barrier()
        if is_writer():
            shutil.rmtree(self._scratch, ignore_errors=True)

    def run(self, number: int, target: float) -> tuple[Model, dict[str, Any]]:
        """Each starts from the normal model's back."""
        stage, model = f"back-{self.back}-trial-{number}", joined(self.robust, self.normal, self.back)
        return self._fit(stage, model, self.back, target - self.settings.tolerance / 100, share_front=True)

    def control(self, kind: Control) -> Model:
        """A control runs all its epochs, and keeps its best."""
        stage, back = f"back-{self.back}-{kind}", self.back
        self.protocol.run.begin(stage)
        model = joined(self.normal if kind == "normal-front" else self.robust, self.normal, back)
        if kind == "random-back":
            take_back(model.network, Model(**model.config).network, back)
        if kind == "longer":
            stage, model, back = kind, copy.deepcopy(self.robust), len(layers_of(model))
        return self._fit(stage, model, back, math.inf, clean=kind == "clean-back")[0]

    def _front_rows(self) -> tuple[Split, Split]:
        front = FrontCache.of(self.robust.to(self.protocol.run.device), self.back, self.protocol.train)
        assert front
        return front.rows(self.protocol.train, self._scratch / "train"), front.rows(
            self.protocol.val, self._scratch / "val"
        )

    def _fit(
        self,
        stage: str,
        model: Model,
        back: int | str,
        target: float,
        *,
        share_front: bool = False,
        clean: bool = False,
    ) -> tuple[Model, dict[str, Any]]:
        protocol, run, plan = self.protocol, self.protocol.run, self.settings
        cacheable = protocol.stored and share_front and not run.options.sync_batchnorm
        front = FrontCache.of(model.cpu(), back, protocol.train) if cacheable else None
        if protocol.stored:
            plan = replace(plan, objective="plain", attack=None, augment=Augment(warp=0, light=0))
        if clean:
            plan = replace(plan, objective="plain", attack=None)

        def train() -> Split:
            return self._rows()[0] if front else protocol.clean.train if clean else protocol.train

        def measure() -> float:
            if not front:
                return protocol.validate(model)
            val = self._rows()[1]
            with isolated(model, run.device, 0), torch.no_grad():
                logits = torch.cat([front.logits(rows.to(run.device)).cpu() for rows in val.images.split(256)])
            return int(is_right(logits, val.labels).sum()) / len(val)

        watchers = [FrozenFrontCheck()] * (len(cut_network(model.network, back).layers) < len(layers_of(model)))
        module = Subnetwork(model, back, **plan.arguments())
        module.cache = front
        run.fit(stage, module, plan, train, None, Convergence(measure, target), *watchers)
        return model.cpu(), run.summary(stage)
