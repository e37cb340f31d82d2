"""The whole model: main model, sensors and factor graph."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from kemlp.model.explain import explain, panels
from kemlp.model.grabcut import GrabCutViews
from kemlp.model.graph import FactorGraph
from kemlp.model.rules import Rules
from kemlp.model.sensors import Sensors
from robustlab.models.model import Model
from robustlab.models.pipeline import Surrogate

SOFTENING = 4.0
"""The temperature at which confident sensors still have gradients."""
SWEPT = "pipeline, beta "


class Pipeline(nn.Module):
    """Images in [0, 1] to the factor graph's class scores. With `hard`, the graph gets votes, not probabilities.

    It keeps a further graph for each beta in `sweep`, to be scored beside its own.
    """

    kind = "kemlp"
    reads_with: Callable[..., Any] = Sensors
    sensors: Any
    rates: Tensor
    """Each sensor's truth and false rate on validation images: clean, then attacked. NaN until measured."""

    def __init__(
        self,
        main: dict[str, Any],
        rules: dict[str, Any],
        sensors: dict[str, Any],
        hard: bool,
        sweep: Sequence[float] = (),
    ) -> None:
        super().__init__()
        self.config = {"main": main, "rules": rules, "sensors": sensors, "hard": hard, "sweep": list(sweep)}
        self.main, self.hard = Model(**main), hard
        self.class_names, self.shape = self.main.class_names, self.main.shape
        self.rules = Rules(rules, self.class_names)
        self.sensors, self.graph = self.reads_with(self.rules, self.shape, **sensors), FactorGraph(self.rules)
        self.sweep, self.swept = list(sweep), nn.ModuleList(FactorGraph(self.rules) for _ in sweep)
        self.costly = isinstance(self.sensors.views, GrabCutViews)
        self.register_buffer("rates", torch.full((len(self.rules.sensors), 4), torch.nan))

    def forward(self, images: Tensor) -> Tensor:
        return self.graph(*self.evidence(self.main(images), self.sensors(images)))

    def evidence(self, main: Tensor, sensors: Tensor) -> tuple[Tensor, Tensor]:
        """Logits as the votes and signals that the graph takes. NaN stays NaN, so that it is never scored as right."""
        if not self.hard:
            return main.softmax(1), sensors.sigmoid()
        votes, signals = F.one_hot(main.argmax(1), main.shape[1]).to(main), (sensors > 0).to(sensors)
        return main.where(main.isnan(), votes), sensors.where(sensors.isnan(), signals)

    def variants(self, images: Tensor) -> dict[str, Tensor]:
        """Logits by row name: the pipeline, its main model, its sensors alone, and each graph of the sweep."""
        votes, signals = self.evidence(main := self.main(images), self.sensors(images))
        swept = {f"{SWEPT}{beta:g}": graph(votes, signals) for beta, graph in zip(self.sweep, self.swept, strict=True)}
        return {"pipeline": self.graph(votes, signals), "main": main, "sensors": self.graph(None, signals), **swept}

    @property
    def abstention(self) -> Callable[[Tensor], Tensor] | None:
        """For attacks, how near each image is to making sensors abstain; None if none ever does."""
        return self.sensors.nearness_to_abstention if any(getattr(self.sensors, "abstain", {}).values()) else None

    def surrogates(self) -> list[Surrogate]:
        """Softened sensors, the sensors' raw logits, and the graph on plain probabilities."""

        def softened(temperature: float, main: Tensor, sensors: Tensor) -> Tensor:
            return self.graph((main / temperature).softmax(1), (sensors / temperature).sigmoid())

        def linear(main: Tensor, sensors: Tensor) -> Tensor:
            return self.graph(main, sensors)

        ways: list[Callable[[Tensor, Tensor], Tensor]] = [partial(softened, SOFTENING), linear, partial(softened, 1)]
        views = self.sensors.views
        if isinstance(views, GrabCutViews):
            imitated = [Surrogate(partial(self._through, views.stand_in, way), exact=False) for way in ways[:2]]
            return [Surrogate(partial(self._through, views, ways[0])), *imitated]
        return [Surrogate(partial(self._through, views, way)) for way in ways]

    def _through(
        self, views: Callable[[Tensor], dict[str, Tensor]], way: Callable[[Tensor, Tensor], Tensor], images: Tensor
    ) -> tuple[Tensor, Tensor]:
        main, sensors = self.main(images), self.sensors.abstaining(self.sensors.read(views(images))[0], images)
        return way(main, sensors), self.graph(*self.evidence(main.detach(), sensors.detach()))

    def views(self, images: Tensor) -> list[Tensor]:
        """What the sensors see, as pictures in [0, 1]."""
        pictures = []
        for view in self.sensors.views(images).values():
            view = view if view.shape[1] in (1, 3) else view[:, :3] if view.shape[1] > 3 else view[:, :1]
            pictures.append(F.interpolate(view if view.min() >= 0 else view / 4 + 0.5, images.shape[2:]).clamp(0, 1))
        return pictures

    @torch.no_grad()
    def explain(self, images: Tensor) -> list[dict[str, Any]]:
        """For each image: the class, its probability, the main model's vote, the rules that took a side, and `flips`:
        the fewest sensors that must flip to change the class, or None if all of them cannot."""
        votes, signals = self.evidence(main := self.main(images), self.sensors(images))
        explanations = explain(self.rules, main, scores := self.graph(votes, signals), signals, self.graph.rule_weights)
        flips = self.graph.flips(scores, signals).tolist()
        return [each | {"flips": None if n < 0 else n} for each, n in zip(explanations, flips, strict=True)]

    def in_words(self, explanation: dict[str, Any]) -> list[str]:
        """One of `explain`'s answers, as lines to print."""
        lines = [f"main model: {explanation['main']} ({explanation['main_probability']:.1%})"]
        lines += [f"{stance}: {rule}" for stance in ("agreed", "overruled", "objected") for rule in explanation[stance]]
        flips = "more than there are" if explanation["flips"] is None else explanation["flips"]
        return [*lines, f"sensors that must flip to change it: {flips}"]

    def panels(self) -> dict[str, list[dict[str, Any]]]:
        """Tables of the graph's weights and the sensors' rates, by title."""
        return panels(self.rules, self.graph, self.rates)

    def train(self, mode: bool = True) -> Self:
        """A part whose weights are frozen stays in eval mode, so that its batch statistics are frozen too."""
        super().train(mode)
        for part in self.main, self.sensors:
            if not any(weight.requires_grad for weight in part.parameters()):
                part.eval()
        return self
