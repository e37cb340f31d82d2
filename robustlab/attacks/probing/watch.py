"""A forward pass that computes the model's own values, with gradients wherever they were cut."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook, register_module_forward_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from robustlab.attacks.probing.bridges import bridge, shows, through
from robustlab.attacks.probing.heads import Heads
from robustlab.attacks.probing.imitations import COMPARISONS, FLAT_BEYOND, LEAK, ROUNDINGS, SATURATING, SIGNS, imitate

ROUNDS = "rounds values"
CUTS = "turns gradients off"
LEAVES = "computes outside torch"
QUANTISES = "has quantised layers"
STEPS = "has steps without a gradient"
SATURATES = "saturates its activations"
OWN_BACKWARD = "has a backward pass of its own"

_UNCUT = {"detach", "data", "register_hook", "requires_grad"}
_EXITS = {"numpy", "array", "dlpack", "tolist"}
_FIRST_LAYERS = {"conv2d", "linear"}


def _name_of(operation: Any) -> str:
    """`round` for `torch.round`, `Tensor.round_`, `Tensor.__round__` and `aten.round.default` alike."""
    name = getattr(operation, "__name__", "")
    if name == "__get__" and (attribute := getattr(operation.__self__, "__name__", "")) in ("data", "T", "mT"):
        return attribute
    return name.partition(".")[0].strip("_")


class Watch(TorchFunctionMode):
    """Sees each torch operation that a model makes on `images`, which must require gradients. Call `run` once.

    A tensor that cannot carry a gradient, being whole numbers or quantised, gets a float *twin* that does.

    Attributes:
        obstacles: What cut the gradient, as phrases that follow "The model".
        heads: The logits that were computed on the way.
    """

    def __init__(self, images: Tensor, classes: int) -> None:
        super().__init__()
        self.obstacles: set[str] = set()
        self.heads = Heads(len(images), classes)
        self._images = self._picture = images
        self._twins: dict[int, tuple[Tensor, Tensor]] = {}
        self._latest: dict[torch.Size, Tensor] = {}
        self._inside = False

    def run(self, model: Callable[[Tensor], Tensor], given: Tensor) -> Tensor:
        """The model's output on `given`: the images, or something made from them."""
        with ExitStack() as stack:
            stack.enter_context(register_module_forward_pre_hook(self._before_module))
            stack.enter_context(register_module_forward_hook(self._after_module))
            stack.enter_context(self)
            return model(given)

    def __torch_function__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = _name_of(operation), kwargs or {}
        if self._inside or name in ("get", "set_grad_enabled", "size", "dim", "len"):
            return operation(*args, **kwargs)
        if name in _FIRST_LAYERS and args:
            with self._working():
                args = self._rejoined(args[0]), *args[1:]
        given = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor) and self._depends(leaf)]
        if not given or name.endswith("_like") or name.startswith("new_"):
            return operation(*args, **kwargs)
        switched_off = not torch.is_grad_enabled()
        with self._working():
            result = self._compute(name, operation, args, kwargs)
            for tensor in (leaf for leaf in tree_leaves(result) if isinstance(leaf, Tensor)):
                self._record(name, args, given, tensor, switched_off)
        return result

    @contextmanager
    def _working(self) -> Iterator[None]:
        self._inside = True
        try:
            with torch.inference_mode(False), torch.enable_grad():
                yield
        finally:
            self._inside = False

    def _depends(self, tensor: Tensor) -> bool:
        return tensor.requires_grad or id(tensor) in self._twins

    def _twin(self, tensor: Tensor) -> Tensor:
        return self._twins.get(id(tensor), (tensor, tensor))[1]

    def _compute(self, name: str, operation: Any, args: Any, kwargs: Any) -> Any:
        if name in _UNCUT:
            self.obstacles.add(CUTS)
            return args[0]
        if name in _EXITS:
            self.obstacles.add(LEAVES)
            return operation(args[0].detach(), *args[1:], **kwargs)
        args = tree_map_only(Tensor, self._without_own_backward, args)
        in_place = operation.__name__.partition(".")[0] == f"{name}_"
        flat = name in ROUNDINGS | SIGNS or kwargs.get("rounding_mode")
        if flat:
            self.obstacles.add(ROUNDS if name not in SIGNS else STEPS)
            if in_place:  # changing only the values leaves the gradient of the identity
                operation(args[0].data, *args[1:], **kwargs)
                return args[0]
        quantised = name.startswith("quantize") or "quantized::" in str(getattr(operation, "_qualified_op_name", ""))
        if quantised:
            self.obstacles.add(QUANTISES)
        result = operation(*(tree_map_only(Tensor, Tensor.detach, args) if quantised else args), **kwargs)
        if not isinstance(result, Tensor) or in_place or any(result is arg for arg in args):
            return result
        if result.requires_grad and not flat:
            leaky = name in SATURATING and args and args[0].requires_grad
            if leaky and (args[0].abs() > FLAT_BEYOND).float().mean() > 0.5:
                self.obstacles.add(SATURATES)
            return through(result, result + LEAK * args[0]) if leaky else result
        twin_args, twin_kwargs = tree_map_only(Tensor, self._twin, (args, kwargs))
        smooth = imitate(name, operation, twin_args, twin_kwargs, result)
        if smooth is None:
            return result
        if name in COMPARISONS or not result.is_floating_point():
            values = result.dequantize() if result.is_quantized else result.float()
            self._twins[id(result)] = result, through(values, smooth)
            return result
        if not self.obstacles & {ROUNDS, QUANTISES}:
            self.obstacles.add(STEPS)
        return through(result, smooth)

    def _without_own_backward(self, tensor: Tensor) -> Tensor:
        """For the output of a `torch.autograd.Function`, the same values with the gradient of what it computed."""
        if isinstance(tensor.grad_fn, torch.autograd.function.BackwardCFunction) and id(tensor) in self._twins:
            self.obstacles.add(OWN_BACKWARD)
            return self._twin(tensor)
        return tensor

    def _record(self, name: str, args: Any, given: list[Tensor], result: Tensor, switched_off: bool) -> None:
        self.heads.note(name, args, given, result, self._twin(result) if self._depends(result) else None)
        if not result.requires_grad:
            return
        if switched_off:
            self.obstacles.add(CUTS)
            if not any(result is tensor for tensor in given):
                self._twins[id(result)] = result, result.clone()  # in case a Function is about to replace its gradient
        else:
            self._twins.pop(id(result), None)
        self._latest[result.shape] = result
        if result.ndim == 4 and result.shape[1] == self._images.shape[1] and shows(result, self._images):
            self._picture = result

    def _rejoined(self, given: Any) -> Any:
        """A tensor that came back from outside torch is taken for the last one of its kind that had gradients."""
        if LEAVES not in self.obstacles or not isinstance(given, Tensor) or self._depends(given):
            return given
        same = self._latest.get(given.shape)
        if same is not None and same is not self._picture and given.is_floating_point():
            return through(given, same)
        return bridge(self._picture, given) if shows(given, self._picture) else given

    def _before_module(self, module: nn.Module, args: tuple[Any, ...]) -> Any:
        if self._inside or not args:
            return None
        with self._working():
            return self._rejoined(args[0]), *args[1:]

    def _after_module(self, module: nn.Module, args: tuple[Any, ...], output: Any) -> Any:
        """TorchScript's operations cannot be seen one by one, so such a module counts as a single layer."""
        if self._inside or not isinstance(module, torch.jit.ScriptModule) or not isinstance(output, Tensor):
            return None
        with self._working():
            if given := [arg for arg in args if isinstance(arg, Tensor) and arg.requires_grad]:
                if not output.requires_grad:
                    self.obstacles.add(CUTS)
                    output = module(*args)
                self._record("linear", args, given, output, switched_off=False)
        return output
