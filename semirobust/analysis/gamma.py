"""Each layer's semirobustness: the mean worst-case margin of a linear readout from it that is itself attacked."""

import torch
from torch.nn import functional as F

from robustlab.attacks.core.losses import margin
from robustlab.attacks.core.spec import parse
from robustlab.evaluation.passes import attacked, outputs
from robustlab.models.layers import layers_of
from robustlab.models.model import Model
from semirobust.model.readout import Readout
from semirobust.training.protocol import AttackProtocol

FEATURES, STEPS = 1024, 20


def gammas(
    model: Model, depth: int, protocol: AttackProtocol, fit_limit: int, test_limit: int
) -> list[dict[str, object]]:
    """For the last `depth` layers and the one before them. Each readout is fitted to one-hot labels, which fixes its
    scale: without that, any positive gamma could be multiplied at will."""
    device, test = protocol.run.device, protocol.clean.test[protocol.clean.test.sample(test_limit)]
    train, val = (protocol.examples(model, data, fit_limit) for data in (protocol.train, protocol.val))
    norm, eps = parse(protocol.settings.validation).ball or ("linf", 0)
    rows = []
    for layer in list(layers_of(model.network))[-depth - 1 :]:
        readout = Readout.on(model.to(device), [layer], FEATURES, inputs=False)
        readout.fit(train, val, lambda _, labels: F.one_hot(labels, len(model.class_names)))
        worst = attacked(readout, test, f"apgd:norm={norm},eps={eps},steps={STEPS},loss=margin", device)
        leads = torch.minimum(*(-margin(outputs(readout, data, device), test.labels) for data in (test, worst)))
        rows.append(
            {"layer": layer, "gamma": float(leads.mean()), "readout_accuracy": float((leads > 0).float().mean())}
        )
    return rows
