"""The networks that answer the rules' questions."""

from collections.abc import Collection, Sequence

import torch
from torch import Tensor, nn

from kemlp.model.digit_reader import DigitReader
from kemlp.model.grabcut import EMPTY, GrabCutViews
from kemlp.model.ready_made import ReadyMade
from kemlp.model.rules import Rules
from kemlp.model.views import Views
from robustlab.models.contrast import contrast_of
from robustlab.models.model import build_network
from robustlab.runtime import registry
from robustlab.runtime.errors import require

ABSTAIN = 20.0
"""The size of an abstaining sensor's logit: no if it is permissive, yes if it is preventative."""


class Sensors(nn.Module):
    """Images to one logit for each sensor, in the rules' order. The arguments are those of `SensorSettings`.

    `normalisation` is the mean and deviation that a pretrained network expects of the `image` view.
    """

    order: Tensor
    abstention: Tensor
    least_contrast: Tensor
    normalisation: Tensor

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
        abstain: dict[str, float] | None = None,
        normalisation: Sequence[Sequence[float]] | None = None,
    ) -> None:
        super().__init__()
        self.view_of = [sensor.view for sensor in rules.sensors]
        names, widths = list(dict.fromkeys(self.view_of)), widths or {}
        self.views = GrabCutViews(shape[1], iterations) if views == "grabcut" else Views(names, shape[0], shape[1])
        require(views != "grabcut" or shape[0] == 3, "GrabCut views need RGB images")
        require(self.views.shapes.keys() >= set(names), "with GrabCut, rules can use only the border and content views")
        self.abstain = abstain or {}
        for name in (widths.keys() | self.abstain.keys()) - set(names):  # a recipe's settings outlive its rules file
            registry.resolve("views", name)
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
        self.inputs, self.members = [view for view, _ in groups], [members for _, members in groups]
        order = torch.tensor([index for _, members in groups for index in members]).argsort()
        self.register_buffer("order", order, persistent=False)
        self.register_buffer("abstention", torch.where(rules.permissive(), -ABSTAIN, ABSTAIN), persistent=False)
        least = torch.tensor([self.abstain.get(view, 0.0) for view in self.view_of])
        self.register_buffer("least_contrast", least, persistent=False)
        usual = torch.tensor(normalisation or [[0.0], [1.0]])
        self.register_buffer("normalisation", usual[..., None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        return self.abstaining(self.read(self.views(images))[0], images)

    def abstaining(self, logits: Tensor, images: Tensor) -> Tensor:
        """A sensor begins to abstain where the image's contrast is below its least, and does so wholly at half of it.

        The change is gradual, so that attacks have a gradient through it.
        """
        if not self.abstain:
            return logits
        faint = (2 - 2 * contrast_of(images).view(-1, 1) / self.least_contrast.clamp_min(1e-12)).clamp(0, 1)
        return logits.lerp(self.abstention, faint.to(logits))

    def nearness_to_abstention(self, images: Tensor) -> Tensor:
        """For each image: 0 where the first sensor begins to abstain, and 1 where the last wholly does."""
        levels = [least for least in self.abstain.values() if least]
        return (max(levels) - contrast_of(images).flatten()) / (max(levels) - min(levels) / 2)

    def of_views(self, images: Tensor, names: Collection[str]) -> Tensor:
        """The logits of the sensors that see those views, without abstention. The others are 0."""
        return self.read(self.views(images, names))[0]

    def read(self, views: dict[str, Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The logits, and the digit reader's heads if there is one. A sensor whose view is not given has 0."""
        some, outputs, heads = next(iter(views.values())), [], []
        parts = [*self.networks, *self.ready_made, *filter(None, [self.reader])]
        for number, (part, view) in enumerate(zip(parts, self.inputs, strict=True)):
            if view not in views:
                outputs.append(some.new_zeros(len(some), len(self.members[number])))
            elif self.reader and part is self.reader:
                outputs.append(self.reader.matches(heads := self.reader(views[view])))
            elif view == "image" and number < len(self.networks):
                outputs.append(part((views[view] - self.normalisation[0]) / self.normalisation[1]))
            else:
                outputs.append(part(views[view]))
        logits = torch.cat(outputs, 1).float()[:, self.order]
        if isinstance(self.views, GrabCutViews):
            empty = {name: view.detach().sum((1, 2, 3)) < EMPTY for name, view in views.items()}
            logits = self.abstention.where(torch.stack([empty[view] for view in self.view_of], 1), logits)
        return logits, heads
