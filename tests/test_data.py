"""Data sets, in the layouts and states that users really have them in."""

import hashlib
import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from datamodules import decoding, gtsrb_layouts
from datamodules.cifar import CIFAR10
from datamodules.folder import ImageFolder
from datamodules.gtsrb import GTSRB
from datamodules.lisa import GTSRBWithLISA
from robustlab import UserError
from robustlab.data import batches
from robustlab.data.images import read_image
from robustlab.data.split import Split
from robustlab.data.spool import Spool
from robustlab.runtime import files

IDS = [14, 2]
COLUMNS = "Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId"


def picture(path, shade):
    """A flat square of `shade` inside a black margin of 3 pixels."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.zeros((20, 24, 3), np.uint8)
    pixels[3:17, 3:21] = shade
    Image.fromarray(pixels).save(path)


def write_gtsrb(root, layout):
    """Red is the class id, green the track and blue the frame."""
    tables = {}
    for label in IDS:
        for track, frame in np.ndindex(5, 3):
            name, number = f"{track:05}_{frame:05}", f"{label * 100 + frame:05}"
            if layout == "kaggle":
                table, home = (root / "Train.csv", root / "Test.csv")[track == 4], root
                file = f"Test/{number}.png" if track == 4 else f"Train/{label}/{label:05}_{name}.png"
            elif track == 4:
                table, home, file = root / "GT-final_test.csv", root / "GTSRB/Final_Test/Images", f"{number}.ppm"
            else:
                home = (
                    root
                    / "GTSRB"
                    / ("Training" if layout == "torchvision" else "Final_Training/Images")
                    / f"{label:05}"
                )
                table, file = home / f"GT-{label:05}.csv", f"{name}.ppm"
            picture(home / file, (label, track, frame))
            header = f"{COLUMNS};{'Path' if layout == 'kaggle' else 'Filename'}"
            tables.setdefault(table, [header]).append(f"24;20;3;3;20;16;{label};{file}")
    for table, lines in tables.items():
        table.write_text("\n".join(lines).replace(";", "," if layout == "kaggle" else ";") + "\n")
    return root


def loaded(data):
    data.setup()
    return data


def digests(root, classes=IDS):
    data = loaded(GTSRB(root, classes))
    return [split.digest() for split in (data.train, data.val, data.test)]


@pytest.fixture
def kaggle(tmp_path):
    return write_gtsrb(tmp_path / "kaggle", "kaggle")


def test_every_layout_gives_the_same_tensors(kaggle, tmp_path):
    for layout in ("official", "torchvision"):
        assert digests(write_gtsrb(tmp_path / layout / "gtsrb", layout).parent) == digests(kaggle)
    assert "26,640" in loaded(GTSRB(tmp_path / "torchvision", IDS)).describe()["note"]
    assert loaded(GTSRB(tmp_path / "official", IDS)).describe()["note"] is None


def test_images_are_cropped_rgb_and_tracks_are_held_out_whole(kaggle):
    data = loaded(GTSRB(kaggle, IDS))
    assert data.describe()["counts"] == {"train": 18, "val": 6, "test": 6}
    assert (data.train.images[:, 0] == torch.tensor(IDS)[data.train.labels].view(-1, 1, 1)).all()
    train, val = ({tuple(pixel) for pixel in split.images[:, :2, 0, 0].tolist()} for split in (data.train, data.val))
    assert len(val) == 2 and not train & val
    assert loaded(GTSRB(kaggle, IDS, split="paper")).describe()["counts"] == {"train": 24, "val": 1, "test": 5}


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: "GTSRB, exported\n\n" + text.replace("\n", "\n,,,,,,,\n"),
        lambda text: text.upper().replace(",", "\t"),
        lambda text: (
            text.replace(",Train/", ",/code/data/Train/").replace("24,", "24.0,").replace(",20,", ",2.00E+01,")
        ),
        lambda text: text.replace("/", "\\"),
        lambda text: "\n".join([text.split()[0], *text.split()[:0:-1], text.split()[1]]),
    ],
)
def test_a_resaved_csv_reads_the_same(kaggle, resave):
    expected = digests(kaggle)
    (kaggle / "Train.csv").write_text(resave((kaggle / "Train.csv").read_text()), newline="")
    (kaggle / "Train/.DS_Store").write_bytes(b"\0")
    assert digests(kaggle) == expected


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:60]), "damaged"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "Git LFS pointer"),
        (lambda path: Image.open(path).resize((32, 32)).save(path), "resized"),
        (lambda path: path.unlink(), "is not in"),
    ],
)
def test_a_bad_image_is_named_even_after_caching(kaggle, refused, tmp_path, damage, cause):
    digests(kaggle)
    damage(kaggle / "Train/2/00002_00001_00001.png")
    line = refused("train", "kemlp/gtsrb", "--data.root", kaggle, "--data.classes=[14,2]", "--out", tmp_path / "run")
    assert cause in line and "00002_00001_00001.png" in line and not (tmp_path / "run").exists()


def test_images_are_decoded_once(kaggle, monkeypatch):
    expected = digests(kaggle)
    monkeypatch.setattr(decoding, "read_image", None)
    assert digests(kaggle) == expected


@pytest.fixture
def server(tmp_path):
    """Serves the test's folder on loopback."""
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}/"
        http.shutdown()


def test_the_download_is_checked_and_unpacked(tmp_path, monkeypatch, server):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    archive = shutil.make_archive(tmp_path / "all", "zip", write_gtsrb(tmp_path / "official", "official"))
    monkeypatch.setenv("ROBUSTLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(gtsrb_layouts, "ARCHIVE", server)
    monkeypatch.setattr(gtsrb_layouts, "CHECKSUMS", {"all.zip": "0" * 32})
    with pytest.raises(UserError, match="could not download"):
        digests(None)
    with open(archive, "rb") as file:
        monkeypatch.setattr(gtsrb_layouts, "CHECKSUMS", {"all.zip": hashlib.md5(file.read()).hexdigest()})
    assert digests(None) == digests(tmp_path / "official")


def test_lisa_replaces_the_stop_signs_and_is_split_by_track(kaggle, tmp_path):
    corners = [f"{corner} corner {axis}" for corner in ("Upper left", "Lower right") for axis in "XY"]
    lines = [";".join(["Filename", "Annotation tag", *corners, "Occluded,On another road", "Origin track"])]
    for track, frame in np.ndindex(11, 2):
        picture(tmp_path / f"lisa/vid/{track}-{frame}.png", (200, track, frame))
        lines.append(f"vid/{track}-{frame}.png;{'stop' if track < 10 else 'stopAhead'};3;3;20;16;0,0;{track}.avi")
    (tmp_path / "lisa/allAnnotations.csv").write_text("\n".join(lines))
    data = loaded(GTSRBWithLISA(tmp_path / "lisa", root=kaggle, classes=IDS))
    stops = [split.images[split.labels == 0] for split in (data.train, data.val, data.test)]
    assert all((images[:, 0] == 200).all() for images in stops)
    assert sorted(track for images in stops for track in images[:, 1].unique().tolist()) == list(range(10))
    assert torch.equal(data.subsets["us-stop-signs"].images, stops[2])
    (tmp_path / "lights/dayTrain").mkdir(parents=True)
    with pytest.raises(UserError, match="traffic light"):
        loaded(GTSRBWithLISA(tmp_path / "lights", root=kaggle, classes=IDS))


def test_a_folder_takes_any_case_and_colour_mode(tmp_path):
    grey = Image.fromarray(np.full((9, 9), 90, np.uint8))
    (tmp_path / "cat/.ipynb_checkpoints").mkdir(parents=True)
    grey.save(tmp_path / "cat/a.PNG")
    grey.convert("RGBA").save(tmp_path / "cat/b.png")
    grey.save(tmp_path / "cat/c.JPEG")
    grey.save(tmp_path / "cat/.ipynb_checkpoints/a.png")
    Image.fromarray(np.full((9, 9), 90 * 257, np.uint16)).save(tmp_path / "cat/d.png")
    (tmp_path / "cat/._a.PNG").write_bytes(b"\0")
    data = loaded(ImageFolder(tmp_path))
    assert data.test.images.shape == (4, 3, 32, 32) and (data.test.images == 90).all()


def test_a_huge_image_is_refused_from_its_header(tmp_path):
    (tmp_path / "huge.ppm").write_bytes(b"P6 9000 9000 255 ")
    with pytest.raises(UserError, match="at most 64,000,000 pixels"):
        read_image(tmp_path / "huge.ppm")


def test_the_cache_is_written_once_and_never_in_part():
    def fail(file):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    with pytest.raises(OSError, match="No space"):
        files.cached("entry", fail)
    writes = []
    with ThreadPoolExecutor(4) as pool:
        paths = list(
            pool.map(lambda _: files.cached("entry", lambda file: writes.append(file.write(b"whole"))), range(4))
        )
    assert len(writes) == 1 and paths[0].read_bytes() == b"whole" and not list(paths[0].parent.glob("*.partial"))


def test_ranks_share_out_the_batches_of_one_process(signs, monkeypatch):
    def labels(rank, processes):
        monkeypatch.setattr(batches, "process_rank", lambda: (rank, processes))
        return [labels for _, labels in batches.Batches(signs.train, 25, train=True)]

    for whole, first, second in zip(labels(0, 1), labels(0, 2), labels(1, 2), strict=True):
        assert torch.equal(whole[::2], first) and torch.equal(whole[1::2], second)


@pytest.mark.real_data
def test_the_real_layout_samples_load_to_identical_tensors(real_data):
    samples, classes = real_data("layout-samples.zip"), [0, 1, 2, 8, 12, 13, 14, 15, 17, 25, 32, 34, 38, 40]
    assert digests(samples / "gtsrb-official", classes) == digests(samples / "gtsrb-kaggle", classes)
    assert sum(loaded(GTSRB(samples / "gtsrb-official", classes)).describe()["counts"].values()) == 126


@pytest.mark.real_data
def test_the_real_sets_have_their_published_sizes(real_data):
    counts = loaded(GTSRB(real_data("gtsrb12.zip"), split="paper")).describe()["counts"]
    assert counts == {"train": 14880, "val": 972, "test": 3888}
    data = loaded(GTSRBWithLISA(real_data("us-stop-signs.zip") / "lisa-stop", root=real_data("gtsrb12.zip")))
    assert sum(int((split.labels == 0).sum()) for split in (data.train, data.val, data.test)) == 1649


def test_a_spool_gives_back_its_batches_and_keeps_changes_made_in_place(batch):
    whole = Split(*batch)
    split = Spool([whole[:5], whole[5:]]).split()
    assert split.digest() == whole.digest() == pickle.loads(pickle.dumps(split)).digest()
    split.images[3] = 0
    assert not split[torch.tensor([3])].images.any() and not split[torch.tensor([3])].images.any()
    with pytest.raises(UserError, match="differ"):
        Spool([whole, Split(batch[0][..., :8], batch[1])])


def test_torchvisions_cifar_folder_is_read_only_if_its_checksums_hold(tmp_path, monkeypatch):
    (folder := tmp_path / "cifar-10-batches-py").mkdir()
    planes = np.random.default_rng(0).integers(0, 256, (30, 3, 32, 32), np.uint8)
    batch, sums = {"data": planes.reshape(30, -1), "labels": list(range(10)) * 3}, {}
    for name, content in {"train": batch, "test": batch, "meta": {"label_names": list("abcdefghij")}}.items():
        (folder / name).write_bytes(pickle.dumps(content))
        sums[name] = hashlib.md5(pickle.dumps(content)).hexdigest()
    with pytest.raises(UserError, match="incomplete or damaged"):
        CIFAR10(tmp_path).setup()
    monkeypatch.setattr(CIFAR10.source, "train_list", [["train", sums["train"]]])
    monkeypatch.setattr(CIFAR10.source, "test_list", [["test", sums["test"]]])
    monkeypatch.setattr(CIFAR10.source, "meta", {"filename": "meta", "key": "label_names", "md5": sums["meta"]})
    (data := CIFAR10(folder)).setup()
    assert np.array_equal(data.test.images, planes) and (len(data.train), len(data.val)) == (20, 10)


def test_several_processes_read_what_one_does_and_name_a_bad_file_in_one_line(tmp_path, monkeypatch):
    samples = [decoding.Sample(str(tmp_path / f"{shade}.png"), 0, (3, 3, 20, 16)) for shade in range(24)]
    for shade, sample in enumerate(samples):
        picture(Path(sample.path), shade)
    monkeypatch.setattr(decoding, "PER_WORKER", 8)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    state = torch.get_rng_state()
    assert decoding.decode(samples, (3, 8, 8), "").images[:, 0, 0, 0].tolist() == list(range(24))
    assert torch.equal(state, torch.get_rng_state())
    Path(samples[13].path).write_text("not a picture")
    with pytest.raises(UserError, match=r"^\S+13.png: damaged, or not an image$"):
        decoding.decode(samples, (3, 8, 8), "")
