"""The networks that answer the rules' questions."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from kemlp.model.digit_reader import DigitReader
from kemlp.model.grabcut import EMPTY, GrabCutViews
from kemlp.model.ready_made import ReadyMade
from kemlp.model.rules import Rules
from kemlp.model.views import Views
from robustlab.models.model import build_network
from robustlab.runtime.errors import require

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
        widths: dict[str, int] | None = None,
    ) -> None:
        super().__init__()
        self.view_of = [sensor.view for sensor in rules.sensors]
        names, widths = list(dict.fromkeys(self.view_of)), widths or {}
        self.views = GrabCutViews(shape[1], iterations) if views == "grabcut" else Views(names, shape[0], shape[1])
        require(views != "grabcut" or shape[0] == 3, "GrabCut views need RGB images")
        require(self.views.shapes.keys() >= set(names), "with GrabCut, rules can use only the border and content views")
        require(widths.keys() <= set(names), f"sensors.widths names a view that no rule uses: {', '.join(widths)}")
        trained = [i for i, sensor in enumerate(rules.sensors) if not sensor.model]
        self.read_digits = [i for i in trained if digit_reader and rules.sensors[i].number is not None]
        groups: list[tuple[str, list[int]]] = []
        for view in names:
            members = [i for i in trained if self.view_of[i] == view and i not in self.read_digits]
            groups += [(view, group) for group in ([members] if shared else [[i] for i in members]) if group]
        self.networks = nn.ModuleList(
            build_network(network, len(members), *self.views.shapes[view], widths.get(view, width))
            for view, members in groups
        )
        given = [(index, sensor.view, sensor.model) for index, sensor in enumerate(rules.sensors) if sensor.model]
        self.ready_made = nn.ModuleList(ReadyMade(name, *self.views.shapes[view]) for _, view, name in given)
        groups += [(view, [index]) for index, view, _ in given]
        self.reader = None
        if readers := [rules.sensors[index] for index in self.read_digits]:
            require(len({sensor.view for sensor in readers}) == 1, "all sensors with a number must use one view")
            numbers = [str(sensor.number) for sensor in readers]
            self.reader = DigitReader(numbers, self.views.shapes[readers[0].view][0], width or 32)
            groups.append((readers[0].view, self.read_digits))
        self.inputs = [view for view, _ in groups]
        order = torch.tensor([index for _, members in groups for index in members]).argsort()
        self.register_buffer("order", order, persistent=False)
        self.register_buffer("abstention", torch.where(rules.permissive(), -ABSTAIN, ABSTAIN), persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.read(self.views(images))[0]

    def read(self, views: dict[str, Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The logits, and the digit reader's heads if there is one."""
        parts = zip([*self.networks, *self.ready_made], self.inputs, strict=False)
        outputs, heads = [network(views[view]) for network, view in parts], []
        if self.reader:
            outputs.append(self.reader.matches(heads := self.reader(views[self.inputs[-1]])))
        logits = torch.cat(outputs, 1).float()[:, self.order]
        if isinstance(self.views, GrabCutViews):
            empty = {name: view.detach().sum((1, 2, 3)) < EMPTY for name, view in views.items()}
            logits = self.abstention.where(torch.stack([empty[view] for view in self.view_of], 1), logits)
        return logits, heads
