"""The corruptions, on 96-pixel images, where ours have the same constants as the imagecorruptions package."""

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial

from torch import Tensor
from torch.nn import functional as F

from benchmarks.case import Case, Inputs, Work
from robustlab.attacks.core.spec import parse
from robustlab.attacks.core.victim import Victim
from robustlab.attacks.corruptions import TABLE
from robustlab.data.images import as_bytes


def _images(inputs: Inputs, count: int) -> tuple[Tensor, Tensor]:
    images, labels = inputs.images(count)
    return F.interpolate(images, 96, mode="bilinear"), labels


def _ours(name: str, inputs: Inputs, count: int) -> Work:
    return partial(parse(f"corruption:name={name}"), Victim.of(inputs.model()), *_images(inputs, count), 0)


def _theirs(name: str, inputs: Inputs, count: int) -> Work:
    from imagecorruptions import corrupt

    arrays = as_bytes(_images(inputs, count)[0]).permute(0, 2, 3, 1).contiguous().cpu().numpy()
    change = partial(corrupt, severity=3, corruption_name=name.replace("-", "_"))
    change(arrays[0])  # some are compiled when first called
    return lambda: [change(array) for array in arrays]


def _every(prepare: Callable[[str, Inputs, int], Work], inputs: Inputs, count: int) -> Work:
    works = [prepare(name, inputs, count) for name in TABLE]
    return lambda: deque((work() for work in works), 0)


def cases(inputs: Inputs) -> Iterator[Case]:
    for name in TABLE:
        peers = {"imagecorruptions": partial(_theirs, name)}
        yield Case(f"corruption {name}", "Python", (20, 200), partial(_ours, name), dict(peers))
    peers = {"imagecorruptions": partial(_every, _theirs)}
    yield Case("all 15 corruptions", "Python", (20, 200), partial(_every, _ours), dict(peers))
