"""The settings that every way of running a battery shares."""

from dataclasses import dataclass, fields

from robustlab.attacks.prepared import CALLS
from robustlab.runtime.errors import require


@dataclass
class Settings:
    """How to run a battery.

    Args:
        limit: Use a seeded sample of this many images, stratified by class, in place of the battery's own limits.
        seed: For that sample and for the attacks.
        batch_size: Images attacked at once on each device; by default chosen from the device and the image size.
        pi: The weight of robust accuracy in weighted robust accuracy.
        calls: Passes per image that an adaptive search may spend on a costly pipeline.
        save_images: Keep every attacked image, not just a few.
    """

    limit: int | None = None
    seed: int = 0
    batch_size: int | None = None
    pi: float = 0.5
    calls: int = CALLS
    save_images: bool = False

    def __post_init__(self) -> None:
        for name in ("limit", "batch_size", "calls"):
            require(getattr(self, name) is None or getattr(self, name) >= 1, f"{name} must be at least 1")
        require(0 <= self.pi <= 1, "pi must be between 0 and 1")
        require(0 <= self.seed < 2**32, "seed must be between 0 and 2**32")

    @staticmethod
    def among(options: object) -> "Settings":
        """The settings out of an object that holds other options too."""
        return Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)})
