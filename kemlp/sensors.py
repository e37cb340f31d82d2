"""The networks that answer the rules' questions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kemlp.digit_reader import DigitReader
from kemlp.grabcut import EMPTY, GrabCutViews
from kemlp.rules import VIEWS, Rules
from kemlp.views import RadialViews
from robustlab.errors import require
from robustlab.networks.model import build_network

ABSTAIN = 20.0
"""The size of an abstaining sensor's logit: no if it is permissive, yes if it is preventative."""


class Sensors(nn.Module):
    """Images to one logit for each sensor, in the rules' order. The arguments are those of `SensorSettings`."""

    order: Tensor
    abstention: Tensor

    def __init__(
        self,
        rules: Rules,
        shape: Sequence[int],
        views: str,
        iterations: int,
        network: str,
        width: int | None,
        shared: bool,
        digit_reader: bool,
    ) -> None:
        super().__init__()
        require(views == "radial" or shape[0] == 3, "GrabCut views need RGB images")
        self.views = GrabCutViews(shape[1], iterations) if views == "grabcut" else RadialViews(shape[0], shape[1])
        self.read_digits = [i for i, sensor in enumerate(rules.sensors) if digit_reader and sensor.number is not None]
        groups: list[tuple[str, list[int]]] = []
        for view in VIEWS:
            members = [i for i, sensor in enumerate(rules.sensors) if sensor.view == view and i not in self.read_digits]
            groups += [(view, group) for group in ([members] if shared else [[i] for i in members]) if group]
        self.networks = nn.ModuleList(
            build_network(network, len(members), self.views.channels[view], shape[1], width) for view, members in groups
        )
        self.reader = None
        if readers := [rules.sensors[index] for index in self.read_digits]:
            require(len({sensor.view for sensor in readers}) == 1, "all sensors with a number must use one view")
            numbers = [str(sensor.number) for sensor in readers]
            self.reader = DigitReader(numbers, self.views.channels[readers[0].view], width or 32)
            groups.append((readers[0].view, self.read_digits))
        self.inputs, self.view_of = [view for view, _ in groups], [sensor.view for sensor in rules.sensors]
        order = torch.tensor([index for _, members in groups for index in members]).argsort()
        self.register_buffer("order", order, persistent=False)
        self.register_buffer("abstention", torch.where(rules.permissive(), -ABSTAIN, ABSTAIN), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.read(self.views(images))[0]

    def read(self, views: dict[str, Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The logits, and the digit reader's heads if there is one."""
        outputs = [network(views[view]) for network, view in zip(self.networks, self.inputs, strict=False)]
        heads = []
        if self.reader:
            outputs.append(self.reader.matches(heads := self.reader(views[self.inputs[-1]])))
        logits = torch.cat(outputs, 1).float()[:, self.order]
        if isinstance(self.views, GrabCutViews):
            empty = {name: view.detach().sum((1, 2, 3)) < EMPTY for name, view in views.items()}
            logits = self.abstention.where(torch.stack([empty[view] for view in self.view_of], 1), logits)
        return logits, heads
