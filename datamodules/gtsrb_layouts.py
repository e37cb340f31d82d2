"""Reads GTSRB's annotations from the official layout, Kaggle's, or torchvision's folder, and downloads the first."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from datamodules.decoding import Sample
from datamodules.downloads import downloaded
from datamodules.finding import Finder, nearby
from robustlab.data.csv_rows import read_rows
from robustlab.runtime.errors import UserError, require

BOX, FRAME = ("Roi.X1", "Roi.Y1", "Roi.X2", "Roi.Y2"), ("Width", "Height")
ARCHIVE = "https://sid.erda.dk/public/archives/daaeac0d7ce1152aea9b61d9f1e19370/"
CHECKSUMS = {
    "GTSRB_Final_Training_Images.zip": "f33fd80ac59bff73c82d25ab499e03a3",
    "GTSRB_Final_Test_Images.zip": "c7e4e6327067d32654124b0fe9e82185",
    "GTSRB_Final_Test_GT.zip": "fe31e9c9270bbcd7b84b7f21a9d9d9e5",
}
_TRACK = re.compile(r"(\d+)_\d+$")


def _stem(path: str) -> str:
    return path.rpartition(os.sep)[2].rsplit(".", 1)[0]


def _samples(table: Path, finder: Finder, column: str, ids: set[int]) -> Iterable[Sample]:
    """Labelled by class id. The track is the next-to-last number in a training file's name."""
    for row in read_rows(table, (column, "ClassId", *BOX, *FRAME)):
        (label,) = row.integers("ClassId")
        require(0 <= label <= 42, f"{table}, line {row.line}: ClassId {label} is not one of GTSRB's 0 to 42")
        if label in ids:
            path = finder.image(row, column)
            track = _TRACK.search(_stem(path))
            yield Sample(path, label, row.integers(*BOX), row.integers(*FRAME), track[1] if track else "")


def _ordered(samples: Iterable[Sample]) -> list[Sample]:
    """The same order from every layout, with a repeated row counted once."""
    unique: dict[str, Sample] = {}
    for sample in samples:
        if unique.setdefault(sample.path, sample) != sample:
            raise UserError(f"{sample.path} has two different rows in its CSV")
    return sorted(unique.values(), key=lambda sample: (sample.label, _stem(sample.path)))


def read_layout(root: Path, ids: set[int]) -> tuple[list[Sample], list[Sample], bool]:
    """Training samples, test samples, and whether the former are torchvision's smaller set."""
    for here in nearby(root, "GTSRB"):
        if (train := here.get("Train.csv")) and (test := here.get("Test.csv")):
            return _ordered(_samples(train, here, "Path", ids)), _ordered(_samples(test, here, "Path", ids)), False
        full = here.get("Final_Training", "Images")
        if not (training := full or here.get("Training")):
            continue
        testing = here.get("Final_Test", "Images")
        if not testing:
            raise UserError(f"{here.folder} has no Final_Test/Images; unpack GTSRB_Final_Test_Images.zip too")
        places = (Finder(folder) for folder in (here.folder, here.folder.absolute().parent, testing, root))
        if not (answers := next(filter(None, (place.get("GT-final_test.csv") for place in places)), None)):
            raise UserError(f"{root} has no GT-final_test.csv, the test labels; unpack GTSRB_Final_Test_GT.zip there")
        samples: list[Sample] = []
        for label in ids:
            if not (table := Finder(training).get(f"{label:05}", f"GT-{label:05}.csv")):
                raise UserError(f"{training} has no {label:05}/GT-{label:05}.csv")
            samples += _samples(table, Finder(table.parent), "Filename", ids)
        return _ordered(samples), _ordered(_samples(answers, Finder(testing), "Filename", ids)), not full
    raise UserError(f"{root} is not GTSRB: it has neither Train.csv and Test.csv nor a Final_Training folder")


def download() -> Path:
    """The full official set, each archive checked against its MD5."""

    def fetch(folder: Path) -> None:
        from torchvision.datasets.utils import download_and_extract_archive

        for name, checksum in CHECKSUMS.items():
            download_and_extract_archive(ARCHIVE + name, folder, md5=checksum)

    return downloaded("gtsrb", fetch)
