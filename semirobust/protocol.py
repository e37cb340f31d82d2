"""How the study attacks: afresh against each model, or once against the normal model and then stored."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from robustlab.attacks.engine import Target
from robustlab.attacks.guard import is_right, isolated
from robustlab.attacks.spec import parse
from robustlab.attacks.victim import Ledger
from robustlab.data import Data, Split
from robustlab.errors import require
from robustlab.evaluation.battery import entries_of
from robustlab.evaluation.runner import run_battery
from robustlab.evaluation.scoring import Settings
from robustlab.images import as_float
from robustlab.networks.model import Model
from robustlab.processes import gather, process_rank
from robustlab.progress import bar
from robustlab.training.run import Run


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


def attacked(model: nn.Module, data: Split, spec: str, device: torch.device, **changes: float) -> Split:
    """The images attacked for their whole budget, unless the attack's nature is to stop at the boundary."""
    (rank, processes), parsed = process_rank(), parse(spec)
    parsed = replace(parsed, options=parsed.options | changes)
    size = Settings().batch_size_for(data, device)
    batches, parts = torch.arange(len(data)).tensor_split(processes)[rank].split(size), [as_float(data.images[:0])]
    with isolated(model.to(device), device, 0):
        target = Target(model, as_float(data.images[:4].to(device)), data.labels[:4].to(device))
        for index in bar(spec, len(batches), filter(len, batches)):
            images, labels, ledger = as_float(data.images[index].to(device)), data.labels[index].to(device), Ledger()
            if parsed.kind.search == "boundary":
                images = target.adaptive(parsed, images, labels, target.judge(images, labels, ledger), 0, ledger)[0]
            else:
                images = target.full_strength(parsed, images, labels, 0, ledger)
            parts.append(images.cpu())
    return Split(torch.cat(gather(torch.cat(parts))), data.labels)


def outputs(model: nn.Module, data: Split, device: torch.device) -> Tensor:
    with isolated(model.to(device), device, 0), torch.no_grad():
        return torch.cat([model(as_float(batch.to(device))).cpu() for batch in data.images.split(256)])


def accuracy(model: nn.Module, data: Split, device: torch.device) -> float:
    return int(is_right(outputs(model, data, device), data.labels).sum()) / len(data)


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


class Protocol:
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
        if self.stored:
            return accuracy(model, self.val, self.run.device)
        return self._attack(model, self.val, self.settings.validation, self.settings.validation_limit)["robust"]

    def score(self, name: str, model: nn.Module) -> dict[str, float | None]:
        """Test accuracy: `clean`, `attacked`, and beside a stored attack's figure the `white_box` one."""

        def measure() -> dict[str, float | None]:
            direct = self._attack(model, self.clean.test, self.settings.attack, self.settings.limit)["robust"]
            clean = accuracy(model, self.clean.test, self.run.device)
            if self.stored:
                return {"clean": clean, "attacked": accuracy(model, self.test, self.run.device), "white_box": direct}
            return {"clean": clean, "attacked": direct, "white_box": None}

        return self.run.keep(f"score-{name}", measure)

    def examples(self, model: nn.Module, data: Split, limit: int | None) -> Split:
        """A sample of `self.train`, `val` or `test` as `model` meets it under attack."""
        data = data[data.sample(limit)]
        return data if self.stored else attacked(model, data, self.settings.validation, self.run.device)

    def _attack(self, model: nn.Module, data: Split, spec: str, limit: int | None) -> dict[str, float]:
        return run_battery(model.to(self.run.device), data, entries_of([spec]), Settings(limit=limit)).rows[0]
