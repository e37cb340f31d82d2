"""Each training objective, and adversarial training beside a plain torchattacks loop."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torchattacks
from torch import nn

import robustlab
from benchmarks.case import Case, Inputs, Work, command, opened, some
from robustlab.data.batches import Batches
from robustlab.data.split import Split
from robustlab.runs.devices import TrainerOptions
from robustlab.runs.run import Run
from robustlab.training.adversary import Adversary
from robustlab.training.augment import Augment
from robustlab.training.classifier import Classifier
from robustlab.training.module import TrainingModule
from robustlab.training.settings import ClassifierSettings, Schedule

PLAN = ClassifierSettings(contrast=True, epochs=1, balance=0.5, augment=Augment())
QUICKEST = replace(PLAN, epochs=6, objective="pgd", optimizer="muon", adversary=Adversary(steps=2))
RESNET_PLAIN = ClassifierSettings(
    network="resnet18",
    std=[0.25],
    epochs=10,
    optimizer="sgd",
    rate=0.2,
    weight_decay=5e-4,
    balance=0,
    augment=Augment(warp=0, light=0, mirror=0.5, shift=0.125),
)
"""The usual settings for a short one-cycle schedule on CIFAR-10 (Wong et al., 2020)."""
RESNET_QUICKEST = replace(
    RESNET_PLAIN,
    epochs=10,
    batch_size=256,
    objective="pgd",
    adversary=Adversary("10/255", 1),
    optimizer="muon",
    rate=0.005,
    weight_decay=0.15,
)


def fit(inputs: Inputs, module: TrainingModule, plan: Schedule, data: Split, **flags: Any) -> nn.Module:
    options = TrainerOptions(**{"accelerator": inputs.device, "enable_progress_bar": False, **flags})
    Run(inputs.fresh(), 0, options, torch.device(inputs.device), {}).fit("timed", module, plan, lambda: data, None)
    return module.model


def pgd_10_loop(model: nn.Module, data: Split, plan: Schedule, device: str, learning: nn.Module | None = None) -> Any:
    """What users write by hand, given our batches, augmentation and rate. Only `learning` is put in training mode."""
    attack, batches = torchattacks.PGD(model.to(device).eval(), 8 / 255, 2 / 255, 10), data.to(device)
    loader = Batches(batches, plan.batch_size, train=True, balance=plan.balance)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = (torch.optim.SGD if plan.optimizer == "sgd" else torch.optim.AdamW)(
        weights, weight_decay=plan.weight_decay
    )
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
    return lambda: fit(inputs, Classifier(plan.build(inputs.data), **plan.arguments()), plan, data)


def _theirs(plan: ClassifierSettings, inputs: Inputs, count: int) -> Work:
    data = some(inputs.data.train, count)
    return lambda: pgd_10_loop(plan.build(inputs.data), data, plan, inputs.device)


def _resnet(options: dict[str, Any], plan: ClassifierSettings, inputs: Inputs, count: int) -> Work:
    data = opened(options)
    model, train = plan.build(data), some(data.train, count)
    if plan is RESNET_PLAIN:
        return lambda: (pgd_10_loop(model, train, plan, inputs.device), data.val)
    return lambda: (fit(inputs, Classifier(model, **plan.arguments()), plan, train, precision="bf16-mixed"), data.val)


def judge_pair(inputs: Inputs, result: tuple[nn.Module, Split]) -> float:
    return robust_accuracy(result[0].to(inputs.device), result[1])


def _command_line(inputs: Inputs, count: int) -> Work:
    words = [f"--main.steps={count // 128}", '--evaluation.attacks=["clean"]', f"--trainer.accelerator={inputs.device}"]
    return lambda: command("train", inputs.network / "config.yaml", *words, f"--out={inputs.fresh()}")


def cases(inputs: Inputs) -> Iterator[Case]:
    objectives: Any = "plain", "pgd", "trades", "mart", "doa", "fast"
    for objective in objectives:
        peers: Any = {"torchattacks loop": partial(_theirs, PLAN)} if objective == "pgd" else {}
        yield Case(
            f"train {objective}", "Python", (256, 2560), partial(_ours, replace(PLAN, objective=objective)), peers
        )
    for tool, plan in ("averaging", replace(PLAN, average=0.995)), ("AWP", replace(PLAN, perturbation=0.005)):
        yield Case(f"train pgd with {tool}", "Python", (256, 2560), partial(_ours, replace(plan, objective="pgd")))
    yield Case("train a recipe, and report", "command line", (1280, 12_800), _command_line)
    yield Case(
        "train to equal robust accuracy",
        "Python",
        (12_800,),
        partial(_ours, QUICKEST),
        {"torchattacks loop": partial(_theirs, replace(PLAN, epochs=6))},
        lambda inputs, model: robust_accuracy(model.to(inputs.device), inputs.data.val),
    )
    for options in (options for options in inputs.sets if options["name"] == "cifar10" and inputs.device == "cuda"):
        loop: Any = {"torchattacks loop": partial(_resnet, options, RESNET_PLAIN)}
        yield Case("train ResNet-18", "Python", (15_000,), partial(_resnet, options, RESNET_QUICKEST), loop, judge_pair)
