"""KEMLP's Setting B: GTSRB with the US stop signs of LISA (Mogelmose et al., 2012) in place of the German ones."""

from pathlib import Path
from typing import Literal

from datamodules.base import held_out
from datamodules.decoding import Sample
from datamodules.finding import nearby
from datamodules.gtsrb import GTSRB
from robustlab.data.csv_rows import read_rows
from robustlab.data.split import Split
from robustlab.runtime.errors import UserError, require

BOX = ("Upper left corner X", "Upper left corner Y", "Lower right corner X", "Lower right corner Y")
TEST_SHARE = 0.2


def read_stop_signs(root: Path, label: int) -> list[Sample]:
    """Every stop sign that LISA's annotations list."""
    for here in nearby(root, "LISA"):
        if table := here.get("allAnnotations.csv"):
            rows = read_rows(table, ("Filename", "Annotation tag", *BOX, "Origin track"))
            samples = {
                Sample(here.image(row, "Filename"), label, row.integers(*BOX), track=row.text("Origin track").lower())
                for row in rows
                if row.says("Annotation tag", "stop")
            }
            require(samples, f"{table} lists no stop signs")
            return sorted(samples, key=lambda sample: (Path(sample.path), sample.box))
        if any(here.get(name) for name in ("dayTrain", "daySequence1", "nightTrain")):
            raise UserError(f"{root} is the LISA traffic light set; Setting B needs the LISA traffic sign set")
    raise UserError(f"{root} is not LISA's traffic sign set: it has no allAnnotations.csv")


class GTSRBWithLISA(GTSRB):
    """GTSRB with LISA's stop signs, split by track. The held-out ones are also the subset `us-stop-signs`.

    Args:
        lisa_root: LISA's folder, with allAnnotations.csv and the frames.
        root: GTSRB's folder. It and the other arguments are as for `GTSRB`.

    Example:
        >>> data = datamodules.GTSRBWithLISA("LISA", root="GTSRB")
    """

    name = "gtsrb-lisa"

    def __init__(
        self,
        lisa_root: Path | str | None = None,
        root: Path | str | None = None,
        classes: list[int] | Literal["kemlp", "all"] = "kemlp",
        split: Literal["tracks", "paper"] = "tracks",
        val_share: float = 0.1,
        size: int = 32,
        batch_size: int = 128,
    ) -> None:
        super().__init__(root, classes, split, val_share, size, batch_size)
        self.lisa_root = lisa_root

    def read(self) -> None:
        if not self.lisa_root:
            raise UserError(
                "Setting B needs LISA's folder as --data.lisa_root; its licence asks you to fetch it yourself"
            )
        require("Stop" in self.class_names, "Setting B needs class 14, Stop, among data.classes")
        stop = self.class_names.index("Stop")
        samples = read_stop_signs(Path(self.lisa_root), stop)
        signs, tracks = self.decode(samples, self._shape, "LISA's stop signs"), [sample.track for sample in samples]
        require(len(set(tracks)) >= 3, f"{self.lisa_root} has fewer than 3 tracks of stop signs, too few to split")
        test = held_out(signs.labels, tracks, TEST_SHARE)
        rest = signs[~test]
        val = held_out(rest.labels, [track for track, out in zip(tracks, test, strict=True) if not out], self.val_share)
        super().read()
        pairs = (self.train, rest[~val]), (self.val, rest[val]), (self.test, signs[test])
        self.train, self.val, self.test = (Split.join([us, german[german.labels != stop]]) for german, us in pairs)
        self.subsets["us-stop-signs"] = signs[test]
