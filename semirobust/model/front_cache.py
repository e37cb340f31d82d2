"""On stored attacks the frozen front's outputs never change, so they are computed once."""

from pathlib import Path

import torch
from torch import Tensor, fx, nn

from robustlab.attacks.core.guard import frozen
from robustlab.data.images import as_float
from robustlab.data.split import Split
from robustlab.evaluation.passes import in_batches, own_share
from robustlab.models.model import Model
from robustlab.runtime.errors import FOREIGN_FAULTS
from robustlab.runtime.ranks import barrier, is_writer
from semirobust.model.cut import cut_network

MOST_BYTES = 12 << 30


def _halves(network: nn.Module, back: int | str) -> tuple[fx.GraphModule, fx.GraphModule]:
    """The part of the computation that no trainable module touches, and the rest. Both share `network`'s modules."""
    cut, graph = cut_network(network, back), fx.Tracer().trace(network)
    late: set[fx.Node] = set()
    for node in graph.nodes:
        module = cut.back.get(str(node.target)) if node.op == "call_module" else None
        changes = module is not None and (module.state_dict() or isinstance(module, nn.modules.dropout._DropoutNd))
        weight = node.op == "get_attr" and cut.owns(str(node.target))
        if changes or weight or node.op == "output" or late.intersection(node.all_input_nodes):
            late.add(node)
    crossing = [node for node in graph.nodes if node not in late and late.intersection(node.users)]
    first, second = fx.Graph(), fx.Graph()
    early: dict[fx.Node, fx.Node] = {}
    later = {node: second.placeholder(f"given_{number}") for number, node in enumerate(crossing)}
    for node in graph.nodes:
        half, copies = (second, later) if node in late else (first, early)
        copies[node] = half.node_copy(node, copies.__getitem__)
    first.output(tuple(early[node] for node in crossing))
    return fx.GraphModule(network, first), fx.GraphModule(network, second)


class FrontCache:
    """Everything that crosses the cut, flattened into one row for each image."""

    def __init__(self, model: Model, back: int | str, images: Tensor) -> None:
        self.model = model
        self.front, self.back = _halves(model.network, back)
        self.shapes = [part.shape[1:] for part in self.front(model.normalise(images))]

    @classmethod
    @torch.no_grad()
    def of(cls, model: Model, back: int | str, data: Split) -> "FrontCache | None":
        """None if torch.fx cannot follow the network's code, or the rows would take over 12 GiB."""
        images = as_float(data.images[:2]).to(model.mean.device)
        with frozen(model):
            try:
                cache = cls(model, back, images)
                rows = cache._rows(images)
                same = torch.allclose(cache.logits(rows), model(images), atol=1e-4, rtol=1e-4)
            except FOREIGN_FAULTS:  # tracing runs the user's code on proxies, which can fail in any way
                return None
        return cache if same and rows[0].nbytes * len(data) <= MOST_BYTES else None

    def _rows(self, images: Tensor) -> Tensor:
        return torch.cat([part.flatten(1) for part in self.front(self.model.normalise(images))], 1)

    @torch.no_grad()
    def rows(self, data: Split, path: Path) -> Split:
        """The rows of all of `data`, mapped from the file `path`. Each rank computes and writes only its own share."""
        share, width = own_share(data), sum(shape.numel() for shape in self.shapes)
        if is_writer():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            path.touch()
        barrier()
        with frozen(self.model), path.open("r+b") as file:
            file.seek(share.start * width * torch.float32.itemsize)
            for images, _ in in_batches("front", data[share], self.model.mean.device):
                file.write(self._rows(images).float().cpu().contiguous().numpy().data)
        barrier()
        with path.open("rb") as file:
            return Split.mapped(file, [width], torch.float32, data.labels)

    def logits(self, rows: Tensor) -> Tensor:
        """The network's output, from the front's rows."""
        parts = rows.split([shape.numel() for shape in self.shapes], 1)
        return self.back(*(part.unflatten(1, shape).clone() for part, shape in zip(parts, self.shapes, strict=True)))
