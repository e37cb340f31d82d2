"""One way to call any classifier: float32 images in, and one row of float32 logits out for each image."""

from collections.abc import Mapping
from itertools import product
from typing import Any

import torch
from torch import Tensor, fx, nn

from robustlab.attacks.core.checks import check_logits
from robustlab.runtime.errors import FOREIGN_FAULTS, UserError


def _exported_batch_size(model: nn.Module) -> int | None:
    """`torch.export` fixes the batch size, unless it was told that the size may vary."""
    for module in model.modules():
        for node in module.graph.nodes if isinstance(module, fx.GraphModule) else []:
            shape: Any = getattr(node.meta.get("val"), "shape", ())
            if node.op == "placeholder" and len(shape) == 4 and type(shape[0]) is int:
                return shape[0]
    return None


def _parts(output: Any) -> dict[Any, Any]:
    """What may hold the logits in a model's output, by key or position."""
    if hasattr(output, "logits"):
        return {None: output.logits}
    if isinstance(output, Mapping):
        return {None: output["logits"]} if "logits" in output else dict(output)
    return dict(enumerate(output)) if isinstance(output, tuple | list) else {None: output}


class Caller(nn.Module):
    """Wraps `model`, after trying it on `images` to learn what it needs.

    The model may have weights of any float type, change its input in place, take only one batch size, or fail on a
    single image. It may return a tensor, an array, a tuple, a dict or a Hugging Face output, and for two classes a
    single logit or probability.
    """

    def __init__(self, model: nn.Module, images: Tensor, labels: Tensor) -> None:
        super().__init__()
        self.model, self.training = model, False
        self.least, self.is_probability = 2, False
        with torch.no_grad():
            outputs = self._find_input(images)
            self.part = self._find_part(outputs[0], labels)
            scores = self._rows(images, outputs).clone()  # the model may write its next output to the same memory
            self.is_probability = self._returns_one_probability(images)
            self.logits = self._as_logits(scores)
            """On the images that it was tried on."""
            check_logits(self.logits, labels)
            self.takes_one = self._takes_one(images)
            self.least = 1 if self.takes_one else 2

    def forward(self, images: Tensor) -> Tensor:
        return self._as_logits(self._rows(images, self._outputs(images)))

    def _as_logits(self, scores: Tensor) -> Tensor:
        if scores.shape[1] > 1:
            return scores
        return torch.cat([1 - scores if self.is_probability else torch.zeros_like(scores), scores], 1)

    def _outputs(self, images: Tensor) -> list[dict[Any, Any]]:
        """The batch is filled up with repeats of its images, to sizes that the model takes."""
        size = self.size or max(len(images), self.least)
        if len(images) % size:
            images = images[torch.arange(len(images) + -len(images) % size, device=images.device) % len(images)]
        self._given = size
        batches = [images] if len(images) == size else images.split(size)
        return [_parts(self.model(batch.to(self.dtype, copy=True))) for batch in batches]

    def _rows(self, images: Tensor, outputs: list[dict[Any, Any]]) -> Tensor:
        parts = [torch.as_tensor(output[self.part], device=images.device) for output in outputs]
        rows = parts[0] if len(parts) == 1 else torch.cat(parts)
        rows = rows if rows.ndim == 2 else rows.reshape(len(parts) * self._given, -1)
        return (rows if len(rows) == len(images) else rows[: len(images)]).float()

    def _find_input(self, images: Tensor) -> list[dict[Any, Any]]:
        """Returns the model's outputs. If nothing works, its own error on plain float32 images is raised."""
        types = (weight.dtype for weight in self.model.parameters() if weight.is_floating_point())
        dtypes = dict.fromkeys([torch.float32, *types, torch.float16, torch.bfloat16, torch.float64])
        errors = []
        for self.size, self.dtype in product(dict.fromkeys([None, _exported_batch_size(self.model)]), dtypes):  # noqa: B020
            try:
                return self._outputs(images)
            except FOREIGN_FAULTS as error:
                errors.append(error)
        raise errors[0]

    def _find_part(self, first: dict[Any, Any], labels: Tensor) -> Any:
        """Among several outputs, the logits are the one that best predicts the labels, and else the narrowest."""
        found = {}
        for key, value in first.items():
            shape = tuple(getattr(value, "shape", ()))
            if shape[:1] == (self._given,) and set(shape[2:]) <= {1}:
                scores = torch.as_tensor(value).reshape(self._given, -1)[: len(labels)]
                if scores.is_floating_point() or scores.shape[1] > 1:
                    right = scores.float().argmax(1).cpu() == labels[: len(scores)].cpu()
                    found[key] = scores.shape[1] > 1, int(right.sum()), -scores.shape[1]
        if not found:
            got = ", ".join(str(tuple(v.shape) if hasattr(v, "shape") else type(v).__name__) for v in first.values())
            raise UserError(f"the model must return one row of logits for each of {self._given} images, not {got}")
        key = max(found, key=found.__getitem__)
        self._width = -found[key][2]
        return key

    def _returns_one_probability(self, images: Tensor) -> bool:
        """A single logit leaves [0, 1] on some of these very different images, and a probability never does."""
        if self._width > 1:
            return False
        noise = torch.rand(images.shape, generator=torch.Generator().manual_seed(0)).round().to(images)
        trials = images, 1 - images, noise, 1 - noise, images * 0, images * 0 + 1
        values = torch.cat([self._rows(trial, self._outputs(trial)) for trial in trials])
        return bool(((values >= 0) & (values <= 1)).all())

    def _takes_one(self, images: Tensor) -> bool:
        self.least, self.alone = 1, self.logits[:1]
        """The logits of the first image, when it is given by itself."""
        try:
            self.alone = self(images[:1]).view_as(self.alone)
        except FOREIGN_FAULTS:
            return False
        return True
