"""How the study attacks: afresh against each model, or once against the normal model and then stored."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from robustlab.attacks.core.checks import is_right
from robustlab.attacks.core.spec import parse
from robustlab.data.images import as_float
from robustlab.data.split import Data, Split
from robustlab.evaluation.battery import entries_of
from robustlab.evaluation.metrics import interval_of
from robustlab.evaluation.passes import accuracy, attacked, outputs
from robustlab.evaluation.runner import run_battery
from robustlab.evaluation.settings import Settings
from robustlab.models.model import Model
from robustlab.runs.run import Run
from robustlab.runtime.errors import require


@dataclass
class ProtocolSettings:
    """The study's attacks.

    Args:
        attack: Made on each reported model directly, on test images.
        limit: Test images for that attack.
        validation: The attack that picks weights and ends trials, and makes the images for rho and the linear fits.
        validation_limit: Validation images for it.
        stored: Replicate the supplement instead: make this attack once, on the normal model, and train and test on the
            result. Its eps and step are in units of each channel's deviation. `attack` then gives a white-box figure.
    """

    attack: str = "strong:eps=8/255"
    limit: int | None = None
    validation: str = "pgd:eps=8/255,steps=10"
    validation_limit: int | None = 1000
    stored: str | None = None

    def __post_init__(self) -> None:
        entries_of([self.attack, self.stored or self.attack])
        require(parse(self.validation).ball, "protocol.validation must be an attack with an eps")
        require(all(n is None or n >= 1 for n in (self.limit, self.validation_limit)), "a limit must be at least 1")


class _Stretched(nn.Module):
    """The model on coordinates in which one eps is the same share of every channel's deviation."""

    stretch: Tensor

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model
        self.register_buffer("stretch", model.std / model.std.min())

    def forward(self, images: Tensor) -> Tensor:
        return self.model((images * self.stretch).clamp_max(1))


def stored_attack(normal: Model, data: Split, spec: str, device: torch.device) -> Tensor:
    """As the supplement's library does by default, it attacks the model's own predictions rather than the labels."""
    stretched, options = _Stretched(normal), parse(spec).options
    changes = {key: options[key] * float(normal.std.min()) for key in ("eps", "step") if options.get(key)}
    stretch, guesses = stretched.stretch.cpu(), outputs(normal, data, device).argmax(1)
    images = attacked(stretched, Split(as_float(data.images) / stretch, guesses), spec, device, **changes).images
    return images.mul_(stretch).clamp_max_(1)


class AttackProtocol:
    """The data to train on, and every accuracy that the study takes."""

    def __init__(self, settings: ProtocolSettings, run: Run, data: Data, normal: Model) -> None:
        self.settings, self.run, self.clean, self.stored = settings, run, data, bool(settings.stored)
        self.train, self.val, self.test = data.train, data.val, data.test
        if spec := settings.stored:
            splits = data.train, data.val, data.test
            images = run.keep("stored", lambda: [stored_attack(normal, split, spec, run.device) for split in splits])
            self.train, self.val, self.test = (
                Split(*pair) for pair in zip(images, (s.labels for s in splits), strict=True)
            )

    def validate(self, model: nn.Module) -> float:
        """Accuracy under attack on validation images."""
        if self.stored:
            return accuracy(model, self.val, self.run.device)
        return self._attack(model, self.val, self.settings.validation, self.settings.validation_limit)["robust"]

    def score(self, name: str, model: nn.Module) -> dict[str, Any]:
        """Test accuracy: `clean`, `attacked`, and beside a stored attack's figure the `white_box` one.

        `counts` has the number of images and the 95% interval of each, and `reliable` is the direct attack's.
        """

        def measure() -> dict[str, Any]:
            direct = self._attack(model, self.clean.test, self.settings.attack, self.settings.limit)
            figures = {"clean": self._on_all(model, self.clean.test)}
            figures["attacked"] = direct["robust"], direct["n"], direct["robust_interval"]
            if self.stored:
                figures |= {"white_box": figures["attacked"], "attacked": self._on_all(model, self.test)}
            score: dict[str, Any] = {key: figures.get(key, [None])[0] for key in ("clean", "attacked", "white_box")}
            return score | {
                "counts": {key: rest for key, (_, *rest) in figures.items()},
                "reliable": direct["reliable"],
            }

        return self.run.keep(f"score-{name}", measure)

    def examples(self, model: nn.Module, data: Split, limit: int | None) -> Split:
        """A sample of `self.train`, `val` or `test` as `model` meets it under attack."""
        data = data[data.sample(limit)]
        return data if self.stored else attacked(model, data, self.settings.validation, self.run.device)

    def _on_all(self, model: nn.Module, data: Split) -> tuple[float, int, list[float]]:
        right = is_right(outputs(model, data, self.run.device), data.labels)
        return int(right.sum()) / len(data), len(data), interval_of(right, self.clean.test.tracks)

    def _attack(self, model: nn.Module, data: Split, spec: str, limit: int | None) -> dict[str, Any]:
        return run_battery(model.to(self.run.device), data, entries_of([spec]), Settings(limit=limit)).rows[0]
