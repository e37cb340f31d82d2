"""Each training objective, and adversarial training beside a plain torchattacks loop."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torchattacks
from torch import nn

import robustlab
from benchmarks.case import Case, Inputs, Work, command, some
from robustlab.batches import Batches
from robustlab.classifier import Classifier, ClassifierSettings
from robustlab.data import Split
from robustlab.training.adversary import Adversary
from robustlab.training.devices import TrainerOptions
from robustlab.training.run import Run
from robustlab.training.schedule import Schedule, ScheduledModule

PLAN = ClassifierSettings(contrast=True, epochs=1)
QUICKEST = replace(PLAN, epochs=6, objective="pgd", optimizer="muon", adversary=Adversary(steps=2))


def fit(inputs: Inputs, module: ScheduledModule, data: Split) -> nn.Module:
    options = TrainerOptions(accelerator=inputs.device, devices=1, enable_progress_bar=False)  # type: ignore[arg-type]
    Run(inputs.fresh(), 0, options, torch.device(inputs.device), {}).fit("timed", module, lambda: data, None)
    return module.model


def pgd_10_loop(model: nn.Module, data: Split, plan: Schedule, device: str, learning: nn.Module | None = None) -> Any:
    """What users write by hand, given our batches, augmentation and rate. Only `learning` is put in training mode."""
    attack, batches = torchattacks.PGD(model.to(device).eval(), 8 / 255, 2 / 255, 10), data.to(device)
    loader = Batches(batches, plan.batch_size, train=True, balance=plan.balance)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, weight_decay=plan.weight_decay)
    rates = torch.optim.lr_scheduler.OneCycleLR(optimizer, plan.rate, plan.epochs * len(loader), pct_start=0.2)
    for epoch in range(plan.epochs):
        loader.set_epoch(epoch)
        for images, labels in loader:
            attacked = attack(plan.augment(images), labels)
            (learning or model).train()
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(attacked), labels).backward()
            optimizer.step()
            rates.step()
            model.eval()
    return model


def robust_accuracy(model: nn.Module, val: Split) -> float:
    return robustlab.evaluate(model, (val.images, val.labels), ["strong:eps=8/255"], limit=1000).rows[0]["robust"]


def _ours(plan: ClassifierSettings, inputs: Inputs, count: int) -> Work:
    data = some(inputs.data.train, count)
    return lambda: fit(inputs, Classifier(plan.build(inputs.data), plan), data)


def _theirs(plan: ClassifierSettings, inputs: Inputs, count: int) -> Work:
    data = some(inputs.data.train, count)
    return lambda: pgd_10_loop(plan.build(inputs.data), data, plan, inputs.device)


def _command_line(inputs: Inputs, count: int) -> Work:
    words = [f"--main.steps={count // 128}", '--evaluation.attacks=["clean"]', f"--trainer.accelerator={inputs.device}"]
    return lambda: command("train", inputs.network / "config.yaml", *words, f"--out={inputs.fresh()}")


def cases(inputs: Inputs) -> Iterator[Case]:
    objectives: Any = "plain", "pgd", "trades", "doa", "fast"
    for objective in objectives:
        peers: Any = {"torchattacks loop": partial(_theirs, PLAN)} if objective == "pgd" else {}
        yield Case(
            f"train {objective}", "Python", (256, 2560), partial(_ours, replace(PLAN, objective=objective)), peers
        )
    yield Case("train a recipe, and report", "command line", (1280, 12_800), _command_line)
    yield Case(
        "train to equal robust accuracy",
        "Python",
        (12_800,),
        partial(_ours, QUICKEST),
        {"torchattacks loop": partial(_theirs, replace(PLAN, epochs=6))},
        lambda inputs, model: robust_accuracy(model.to(inputs.device), inputs.data.val),
    )
