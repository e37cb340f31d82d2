"""Every attack, by name. This file imports none of them, so that `--help` can list them at once."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Kind:
    """What the engine needs to know about an attack.

    Attributes:
        function: Its module in this package, and its name there; for a certificate, its class in `certificates`.
        largest_eps: Anything above this is surely in the wrong unit.
        search: `full` attacks keep strengthening an image for their whole budget; `boundary` ones stop once they fool
            their model; `none` looks at no model.
        joint: Whether it makes one pattern for all images.
        combines: Whether it uses all of a pipeline's surrogates itself.
        thorough: Whether it is strong enough for its figure to be called a worst case.
        black_box: Whether it uses no gradients.
        targets: Whether it takes a `target` class.
        minimal: Whether it looks for each image's nearest misclassified point, rather than keeping to a budget.
        certifies: Whether it is a certificate, which proves answers and makes no images.
        reduces: Whether it may search in bf16.
        pools: Whether it takes several batches at once, so that its late rounds on the few survivors run full.
        images: The subset of the test data that it is meant for.
    """

    function: str
    largest_eps: float = 1
    search: Literal["full", "boundary", "none"] = "full"
    joint: bool = False
    combines: bool = False
    thorough: bool = False
    black_box: bool = False
    targets: bool = True
    minimal: bool = False
    certifies: bool = False
    reduces: bool = False
    pools: bool = False
    images: str | None = None


ATTACKS = {
    "clean": Kind("clean:clean", search="none", targets=False),
    "fgsm": Kind("norms.pgd:fgsm"),
    "ifgsm": Kind("norms.pgd:ifgsm", reduces=True),
    "pgd": Kind("norms.pgd:pgd", reduces=True),
    "relative-pgd": Kind("norms.relative:relative_pgd", largest_eps=32),
    "apgd": Kind("norms.apgd:apgd", reduces=True),
    "cw": Kind("norms.carlini_wagner:cw", search="boundary"),
    "fab": Kind("norms.fab:fab", search="boundary"),
    "square": Kind("norms.square:square", black_box=True),
    "rays": Kind("norms.rays:rays", search="boundary", black_box=True),
    "autoattack": Kind("norms.autoattack:autoattack", search="boundary", thorough=True, targets=False),
    "distance": Kind("norms.distance:distance", search="boundary", minimal=True),
    "strong": Kind("norms.strong:strong", search="boundary", combines=True, thorough=True, reduces=True, pools=True),
    "fog": Kind("unforeseen.fog:fog", largest_eps=32, reduces=True),
    "snow": Kind("unforeseen.snow:snow", largest_eps=32, reduces=True),
    "jpeg": Kind("unforeseen.jpeg:jpeg", largest_eps=4, reduces=True),
    "gabor": Kind("unforeseen.gabor:gabor", reduces=True),
    "elastic": Kind("unforeseen.elastic:elastic", largest_eps=64, reduces=True),
    "occlusion": Kind("patches.occlusion:occlusion"),
    "sticker": Kind("patches.sticker:sticker", search="none", targets=False, images="us-stop-signs"),
    "optimised-sticker": Kind("patches.sticker:optimised_sticker", joint=True),
    "corruption": Kind("corruptions:corruption", search="none", targets=False),
    "certify-patch": Kind("masking:PatchCertificate", targets=False, certifies=True),
    "certify-smoothing": Kind("smoothing:SmoothingCertificate", largest_eps=1e6, targets=False, certifies=True),
}
TORCHATTACKS = Kind("core.adapter:torchattack", search="boundary", targets=False)
BUDGETED = Kind("norms.budgeted:budgeted", search="boundary")
