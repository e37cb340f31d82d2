"""Each attack, and robustness evaluation through each interface."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from torch.utils.data import DataLoader

import robustlab
from benchmarks.case import NEW_PROCESS, Case, Inputs, Work, command, new_process
from benchmarks.peers import Peer, of_foolbox, of_pyautoattack, of_torchattacks, survivors
from robustlab.models.model import Model
from robustlab.runtime.lightning import pl
from robustlab.training.classifier import Classifier

EPS = 8 / 255


def _pgd(steps: int) -> dict[str, Peer]:
    return {
        "torchattacks": of_torchattacks("PGD", eps=EPS, alpha=EPS / 4, steps=steps),
        "Foolbox": of_foolbox("LinfPGD", EPS, abs_stepsize=EPS / 4, steps=steps),
    }


ATTACKS: dict[str, tuple[int, dict[str, Peer]]] = {
    "fgsm:eps=8/255": (400, {"torchattacks": of_torchattacks("FGSM", eps=EPS), "Foolbox": of_foolbox("FGSM", EPS)}),
    "ifgsm:eps=8/255,step=2/255": (100, {"torchattacks": of_torchattacks("BIM", eps=EPS, alpha=EPS / 4)}),
    "pgd:eps=8/255,step=2/255,steps=10": (100, _pgd(10)),
    "pgd:eps=8/255,step=2/255,steps=100": (30, _pgd(100)),
    "apgd:eps=8/255": (30, {"torchattacks": of_torchattacks("APGD", eps=EPS, steps=100)}),
    "cw:steps=50,searches=1,c=1": (30, {"torchattacks": of_torchattacks("CW", c=1, steps=50)}),
    "square:eps=8/255,queries=1000": (10, {"torchattacks": of_torchattacks("Square", eps=EPS, n_queries=1000)}),
    "autoattack:eps=8/255": (5, {}),
    "strong:eps=8/255": (5, {"pyautoattack": of_pyautoattack(EPS)}),
    "strong:norm=l2,eps=0.5": (5, {}),
    "strong:norm=l1,eps=10": (5, {}),
    "strong:eps=8/255,target=next": (5, {}),
    "distance:norm=l2": (10, {}),
    "fab:eps=8/255,targets=3": (
        10,
        {"torchattacks": of_torchattacks("FAB", eps=EPS, steps=100, n_classes=4, multi_targeted=True)},
    ),
    "rays:eps=8/255,queries=1000": (10, {}),
    "certify-patch:size=7": (5, {}),
    "certify-smoothing:sigma=0.25,eps=0.25": (5, {}),
    **{
        spec: (10, {})
        for spec in ("fog:eps=1", "snow:eps=0.25", "jpeg:eps=0.125", "gabor:eps=20/255", "elastic:eps=1.5", "occlusion")
    },
    "optimised-sticker": (10, {}),
    "sticker": (400, {}),
}
USUAL = "pgd:eps=8/255,step=2/255,steps=100"


def _python(spec: str, inputs: Inputs, count: int) -> Work:
    model, batch = inputs.model(), inputs.images(count)
    return lambda: robustlab.evaluate(model, batch, [spec]).rows[0]["robust"]


def _peer(peer: Peer, inputs: Inputs, count: int) -> Work:
    model, batch = inputs.model(), inputs.images(count)
    return lambda: float(survivors(peer, model, *batch).float().mean())


def _command_line(apart: bool, inputs: Inputs, count: int) -> Work:
    """In a process `apart` it reads the same files as the peer's script, and otherwise the run's own data set."""
    run = partial(new_process, "robustlab") if apart else command
    words = f"--images={inputs.files(count)}" if apart else f"--limit={count}", f"--trainer.accelerator={inputs.device}"

    def work() -> float:
        run("evaluate", inputs.network, f"--attack={USUAL}", f"--out={(out := inputs.fresh())}", *words)
        return json.loads((out / "results.json").read_text())["rows"][0]["robust"]

    return work


def _peer_script(inputs: Inputs, count: int) -> Work:
    return partial(new_process, "benchmarks.peer_script", inputs.network, inputs.files(count), inputs.device)


def _loader(inputs: Inputs, count: int) -> DataLoader[Any]:
    """Each image is made when it is asked for, so the loader itself holds no more for a larger count."""
    test, index = inputs.data.test, inputs.data.test.sample(count).tolist()

    def collate(places: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
        batch = test[torch.tensor([index[place % len(index)] for place in places])]
        return batch.images / 255, batch.labels

    return DataLoader(range(count), 256, collate_fn=collate)  # type: ignore[arg-type]


def _from_loader(inputs: Inputs, count: int) -> Work:
    model, loader = inputs.model(), _loader(inputs, count)
    return lambda: robustlab.evaluate(model, loader, ["fgsm:eps=8/255"]).rows[0]["robust"]


def _callback(spec: str, inputs: Inputs, count: int) -> Work:
    module, loader = Classifier(inputs.model()), _loader(inputs, count)
    quiet: Any = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar"], False)
    callback = robustlab.RobustAccuracy([spec])
    trainer = pl.Trainer(accelerator=inputs.device, devices=1, callbacks=[callback], **quiet)

    def work() -> float:
        trainer.validate(module, loader, verbose=False)
        assert callback.results
        return callback.results.rows[0]["robust"]

    return work


def _on_gtsrb_cnn(bare: bool, inputs: Inputs, count: int) -> Work:
    """Twenty steps too small to break an image, or as many passes and nothing else: one clean, one to judge by."""
    model, images = Model("gtsrb-cnn", inputs.data.class_names).to(inputs.device).eval(), inputs.images(count)[0]
    labels = model.requires_grad_(False)(images).argmax(1)
    if not bare:
        return lambda: robustlab.evaluate(model, (images, labels), ["pgd:eps=1e-6,steps=20"])
    layout: Any = {"memory_format": torch.channels_last}
    model, images = model.to(**layout), images.to(**layout)

    def passes() -> None:
        for _ in range(20):
            torch.autograd.grad(model(given := images.detach().requires_grad_()).sum(), given)
        for _ in range(2):
            model(images)

    return passes


def _as_given(inputs: Inputs, robust: float | str) -> float:
    return float(robust)


def cases(inputs: Inputs) -> Iterator[Case]:
    def case(spec: str, interface: str, ours: Any, count: int, peers: dict[str, Peer]) -> Case:
        theirs: Any = {name: partial(_peer, peer) for name, peer in peers.items()}
        return Case(f"attack {spec}", interface, (count, 10 * count), ours, theirs, _as_given)

    for spec, (count, peers) in ATTACKS.items():
        yield case(spec, "Python", partial(_python, spec), count, peers)
    yield case(USUAL, "command line", partial(_command_line, False), 100, {"torchattacks": _pgd(100)["torchattacks"]})
    script: Any = {"torchattacks script": _peer_script}
    yield Case(f"attack {USUAL}", NEW_PROCESS, (100, 1000), partial(_command_line, True), script, _as_given)
    yield case(USUAL, "callback", partial(_callback, USUAL), 30, _pgd(100))
    yield case("fgsm:eps=8/255", "Python, DataLoader", _from_loader, 4000, {})
    yield case("fgsm:eps=8/255", "callback", partial(_callback, "fgsm:eps=8/255"), 4000, {})
    bare: Any = {"the model's own passes": partial(_on_gtsrb_cnn, True)}
    yield Case("20 PGD steps on GTSRB-CNN", "Python", (12, 120), partial(_on_gtsrb_cnn, False), bare)
