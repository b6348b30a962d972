"""The loaders, on small files in the official layouts, with ids painted into the images."""

import hashlib
import io
import tarfile
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import h5py
import numpy as np
import pytest
from painting import paint, painted
from PIL import Image
from support import ROOT, write_csv

from benchmark._common import MissingDataError
from benchmark._runner.dataset_ref import find_dataset
from benchmark._runner.options import resolve_options
from benchmark._runner.suites import SuiteDataset
from benchmark.datasets import InputError, download
from benchmark.datasets._dataset import Download
from benchmark.datasets._official import celeba as _celeba
from benchmark.datasets._official import cub as _cub
from benchmark.datasets._official import shapes3d as _shapes3d


def load(name, download=False, **options):
    return find_dataset(name, resolve_options(**options)).load(download)


def write_cub(folder=Path("data/cub")):
    root, ids = folder / "CUB_200_2011", range(1, 21)
    for n in ids:
        paint(root / f"images/{n % 2}/{n}.jpg", n, "L" if n == 3 else "RGB")
    lines = {
        "images.txt": (f"{n} {n % 2}/{n}.jpg" for n in ids),
        "classes.txt": ("1 001.Even", "2 002.Odd"),
        "image_class_labels.txt": (f"{n} {n % 2 + 1}" for n in ids),
        "train_test_split.txt": (f"{n} {int(n % 4 < 2)}" for n in ids),
        "../attributes.txt": (f"{a} has_part{a}_color::red" for a in range(1, 313)),
    }

    def vote(n, attribute):
        if attribute == 8:  # Odd birds have it in training; the test images say the opposite.
            return f"{n % 2 if n % 4 < 2 else 1 - n % 2} 4"
        if attribute == 312:  # One sighting for even birds, and otherwise not visible.
            return "1 3" if n == 4 else "0 4" if n % 2 else "0 1"
        return "0 4"

    votes = (f"{n} {a} {vote(n, a)} {'0  ' * (n == 5)}1.5" for n in ids for a in range(1, 313))
    (root / "attributes").mkdir()
    for name, content in (lines | {"attributes/image_attribute_labels.txt": votes}).items():
        (root / name).write_text("\n".join(content) + "\n")
    return root


def test_cub():
    root = write_cub()
    cub = load("cub")
    numbers, names = painted(cub), np.array(cub.schema.activation_names)
    assert (cub.labels == numbers % 2).all()
    assert ((cub.split == "test") == (numbers % 4 >= 2)).all()
    assert names[cub.concepts[0] == 1].tolist() == ["has_part8_color::red"]
    assert names[cub.concepts[1] == 1].tolist() == ["has_part312_color::red"]
    assert (len(names), len(cub.rows("val")), cub.schema.prompts[0]) == (112, 2, "red part2")
    (root / "images/1/1.jpg").unlink()
    (root / "../attributes.txt").rename(root / "attributes/attributes.txt")
    write_csv(
        root / "../class_concepts.csv",
        [["class", *names], ["002.Odd", *[1] * 112], ["001.Even", *[0] * 112]],
    )
    cub = load("cub")
    assert cub.variant == "partial: 19 of 11,788 images"
    assert (cub.labels == cub.concepts.T).all()


def write_boxed_cub(size):
    """Each bird is a white box at (10, 6), of 20 by 12 pixels, with its beak at (15, 9)."""
    root, ids = write_cub(), range(1, 21)
    for n in ids:
        picture = Image.new("L", (40, 30))
        picture.paste(255, (10, 6, 30, 18))
        picture = picture.crop((10, 6, 30, 18)) if size == (20, 12) else picture.resize(size)
        picture.save(root / f"images/{n % 2}/{n}.jpg", "PNG")
    (root / "parts").mkdir()
    parts = (f"{n} {part} 15 9 {int(part == 2)}\n" for n in ids for part in range(1, 16))
    (root / "parts/part_locs.txt").write_text("".join(parts))
    (root / "bounding_boxes.txt").write_text("".join(f"{n} 10.0 6.0 20.0 12.0\n" for n in ids))


@pytest.mark.parametrize(
    ("size", "name"), [((40, 30), "cub-cropped"), ((20, 12), "cub-cropped"), ((20, 12), "cub")]
)
def test_cub_is_cropped_by_the_loader_or_known_to_be(size, name):
    write_boxed_cub(size)
    cub = load(name)
    assert (cub.name, cub.variant) == ("cub", "cropped, partial: 20 of 11,788 images")
    pixels = np.asarray(cub.select(np.arange(10)).images.open(3))
    assert (pixels.shape, pixels.min()) == ((12, 20, 3), 255)
    assert cub.locations.arrays(cub.schema)["points"][0, 1].tolist() == [0.25, 0.25]


def test_cub_is_not_cropped_unasked_nor_from_scaled_pictures():
    write_boxed_cub((40, 30))
    whole, cropped = load("cub"), load("cub-cropped")
    assert whole.variant.startswith("partial")
    assert whole.data_hash != cropped.data_hash
    for path in whole.images.paths:
        Image.new("L", (16, 20)).save(path)
    with pytest.raises(InputError, match="smaller than the boxes"):
        load("cub-cropped")


def test_kohs_lists_replace_the_vote():
    folder = write_cub().parent
    (folder / "cub_preprocess.txt").write_text("".join(f"phrase {n} \n" for n in range(112)))
    (folder / "cub_per_class.json").write_text('{"Odd": ["phrase 5 "], "Even": ["phrase 111"]}')
    cub = load("cub")
    assert (cub.concepts.sum(axis=1) == 1).all()
    assert (cub.concepts.argmax(axis=1) == np.where(cub.labels, 5, 111)).all()


@pytest.mark.parametrize(
    "name", ["train_test_split.txt", "attributes/image_attribute_labels.txt", "images/0/2.jpg"]
)
def test_a_cut_off_file_is_named_in_one_line(name, run):
    path = write_cub() / name
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    code, printed = run("--dataset", "cub", "--method", "prior")
    assert code == 2
    assert path.name in printed
    assert printed.count("\n") == 1


@pytest.mark.parametrize(
    "name", ["../attributes.txt", "classes.txt", "attributes/image_attribute_labels.txt"]
)
def test_cub_without_one_of_its_files_counts_as_absent(name):
    (write_cub() / name).unlink()
    with pytest.raises(MissingDataError, match=f"{Path(name).name} is missing"):
        load("cub")


@pytest.mark.parametrize("zipped", [False, True])
def test_celeba(zipped, monkeypatch):
    folder, names = Path("data/celeba"), [f"{n:06}.jpg" for n in range(12)]
    for n, name in enumerate(names):
        paint(Path("loose" if zipped else folder) / "img_align_celeba" / name, n)
    if zipped:
        folder.mkdir(parents=True)
        zipfile.main(["-c", str(folder / "img_align_celeba.zip"), "loose/img_align_celeba"])
    rows = "".join(
        f"{name} {n % 2 * 2 - 1:2} {1 if n > 5 else -1:2} -1\r\n" for n, name in enumerate(names)
    )
    (folder / "list_attr_celeba.txt").write_text(f"12\nBald Male Wavy_Hair \n{rows}")
    (folder / "list_eval_partition.txt").write_text(
        "".join(f"{x} {n % 3}\n" for n, x in enumerate(names))
    )
    celeba = load("celeba")
    numbers = painted(celeba)
    assert (celeba.labels == (numbers > 5)).all()
    assert (celeba.concepts[:, 0] == numbers % 2).all()
    assert celeba.schema.prompts == ("bald head", "wavy hair")
    assert "partial" in celeba.variant
    assert (np.array(["train", "val", "test"])[numbers % 3] == celeba.split).all()


def test_the_listed_celeba_keeps_the_official_partition():
    numbers = (ROOT / "datasets/_official/assets/celeba-4k.txt").read_text().split()
    assert len(set(numbers)) == 4_000
    names = [f"{n}.jpg" for n in (numbers[0], "000001", numbers[-1])]
    folder = Path("data/celeba")
    for n, name in enumerate(names):
        paint(folder / "img_align_celeba" / name, n)
    signs = "".join(f"{name} 1 -1\n" for name in names)
    (folder / "list_attr_celeba.txt").write_text(f"3\nBald Male\n{signs}")
    (folder / "list_eval_partition.txt").write_text("{} 0\n{} 0\n{} 2\n".format(*names))
    celeba = load("celeba-4k")
    assert (celeba.ids, celeba.split.tolist()) == (tuple(names[::2]), ["train", "test"])
    assert celeba.variant == "4,000 listed, partial: 2 of 4,000 images"


def test_celeba_takes_the_papers_rows_of_the_official_partition(tmp_path):
    parts = np.repeat([0, 1, 2], [162_770, 19_867, 19_962])
    (tmp_path / "list_eval_partition.txt").write_text(
        "".join(f"{n} {p}\n" for n, p in enumerate(parts))
    )
    split = _celeba._paper_split(tmp_path)
    assert np.unique(list(split.values()), return_counts=True)[1].tolist() == [
        19_962,
        25_000,
        5_000,
    ]
    assert {"25000", "49999", "162770"} <= split.keys()
    assert "24999" not in split


def test_shapes3d_is_read_in_slabs(monkeypatch):
    monkeypatch.setattr(_shapes3d, "_SLAB_ROWS", 64)
    monkeypatch.setattr(_shapes3d, "_SPLIT_SIZES", np.array([100, 20, 60]))
    n = np.arange(240)
    labels = np.column_stack([n % 10 / 10, n * 0 + 0.7, n % 3 / 10, 0.75 + n % 8 / 14, n % 4, n])
    Path("data/shapes3d").mkdir(parents=True)
    with h5py.File("data/shapes3d/3dshapes.h5", "w") as file:
        file["labels"] = labels
        file["images"] = np.broadcast_to(n.astype(np.uint8)[:, None, None, None], (240, 64, 64, 3))
    shapes = load("shapes3d")
    n = painted(shapes)
    assert (shapes.concepts == np.column_stack([n % 10, n * 0 + 7, n % 3, n % 8, n % 4])).all()
    assert (shapes.labels == (n % 12 == 3)).all()
    assert shapes.schema.width == 42
    assert [len(shapes.rows(split)) for split in ("train", "val", "test")] == [100, 20, 60]


def test_dermamnist():
    numbers = {"train": np.arange(14), "val": np.arange(14, 21), "test": np.arange(21, 28)}
    arrays = {f"{split}_labels": n[:, None] % 7 for split, n in numbers.items()}
    arrays |= {
        f"{s}_images": np.tile(n.astype(np.uint8)[:, None, None, None], (28, 28, 3))
        for s, n in numbers.items()
    }
    path = Path("data/derma/dermamnist.npz")
    path.parent.mkdir(parents=True)
    np.savez_compressed(path, **arrays)
    with pytest.raises(MissingDataError, match=r"HAM10000_metadata.*is the dataset derma-mnist"):
        load("derma")
    derma = load("derma-mnist")
    assert (derma.concepts[:, 0] == painted(derma) % 7).all()
    assert derma.variant.startswith("DermaMNIST, 28 pixels")
    malignant = {derma.schema.prompts[c] for c in derma.concepts[derma.labels == 1, 0]}
    assert malignant == {"actinic keratosis", "basal cell carcinoma", "melanoma"}
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(InputError, match=r"dermamnist\.npz.*download it again"):
        load("derma-mnist")


def test_ham10000_is_split_by_lesion():
    for n in range(60):
        paint(Path(f"data/derma/part_{n % 2}/ISIC_{n}.jpg"), n)
    rows = [[f"HAM_{n // 3}", f"ISIC_{n}", "mel" if n < 30 else "nv"] for n in range(60)]
    write_csv("data/derma/HAM10000_metadata.csv", [["lesion_id", "image_id", "dx"], *rows[::-1]])
    Path("data/derma/dermamnist_224.npz").touch()  # Its leaking split is never preferred.
    derma = load("derma")
    assert (derma.labels == (painted(derma) < 30)).all()
    assert derma.variant.startswith("HAM10000")
    assert len(set(zip(derma.groups, derma.split, strict=True))) == 20
    assert len(set(derma.split)) == 3


def test_shapes_mini_shows_its_factors():
    mini = load("shapes-mini")
    assert [mini.labels[mini.rows(split)].mean() for split in ("train", "val", "test")] == [
        0.15
    ] * 3
    assert (len(set(mini.images.digests)), mini.schema.width) == (1_000, 42)
    for row in range(30):
        hues = np.asarray(mini.images.open(row).convert("HSV"))[[63, 10, 36], [2, 2, 32], 0]
        assert ((hues / 25.5).round() % 10 == mini.concepts[row, :3]).all()
    part = load("shapes-mini", max_images=100)
    assert (part.variant, len(part.rows("test"))) == ("subsample of 100", 30)
    tuning = mini.for_tuning()
    assert [tuning.ids[row] for row in tuning.rows("test")] == list(mini.ids[600:700])
    assert len(tuning) == 700


def test_the_shortcut_holds_in_training_only():
    data = load("shapes-shortcut")
    train, test = (
        np.corrcoef(data.labels[r], data.concepts[r, 0] == 6)[0, 1]
        for r in map(data.rows, ("train", "test"))
    )
    assert train > 0.8
    assert abs(test) < 0.15


class NamedClientsOnly(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["User-Agent"].startswith("cbm-benchmark/"):
            super().do_GET()
        else:
            self.send_error(403)


@pytest.fixture
def served_cub(tmp_path, monkeypatch):
    """The archive on a loopback server, under a spec with its checksum."""
    write_cub(Path("source"))
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as tar:
        tar.add("source", ".")
    (tmp_path / "cub.tgz").write_bytes(buffer.getvalue())
    with HTTPServer(("127.0.0.1", 0), partial(NamedClientsOnly, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, checksum = (
            f"http://127.0.0.1:{server.server_port}/cub.tgz",
            hashlib.md5(buffer.getvalue()).hexdigest(),
        )
        monkeypatch.setattr(
            _cub,
            "CUB",
            replace(_cub.CUB, downloads=(Download("cub.tgz", url, f"md5:{checksum}", True),)),
        )
        yield tmp_path / "cub.tgz"
        server.shutdown()


def test_download(served_cub):
    with pytest.raises(InputError, match=r"--download.*non-commercial"):
        load("cub")
    assert len(load("cub", download=True)) == 20


@pytest.mark.parametrize(
    "spoil", [lambda content: content[:300], lambda _: b"<html>Quota exceeded"]
)
def test_a_bad_download_is_not_kept(served_cub, spoil):
    served_cub.write_bytes(spoil(served_cub.read_bytes()))
    with pytest.raises(InputError, match=r"checksum.*by hand"):
        load("cub", download=True)
    assert not list(Path("data/cub").iterdir())


def test_a_zip_of_loose_files_is_unpacked_into_a_folder(served_cub):
    with zipfile.ZipFile(served_cub.with_name("part.zip"), "w") as archive:
        archive.writestr("ISIC_1.jpg", "x")
    url = _cub.CUB.downloads[0].url.replace("cub.tgz", "part.zip")
    checksum = hashlib.md5(served_cub.with_name("part.zip").read_bytes()).hexdigest()
    files = (Download("part.zip", url, f"md5:{checksum}", unpack=True),)
    download(replace(_cub.CUB, downloads=files), Path("data"))
    assert Path("data/part/ISIC_1.jpg").read_text() == "x"


def test_a_suite_fetches_the_archive_and_then_its_own_labels(served_cub, monkeypatch):
    served = {
        "cub_per_class.json": '{"Odd": ["p0"], "Even": ["p1"]}',
        "cub_preprocess.txt": "".join(f"p{n}\n" for n in range(112)),
    }
    files = []
    for name, text in served.items():
        for folder in (served_cub.parent, Path("source")):
            (folder / name).write_text(text)
        url = _cub.CUB.downloads[0].url.replace("cub.tgz", name)
        files.append(Download(name, url, f"md5:{hashlib.md5(text.encode()).hexdigest()}"))
    monkeypatch.setattr(_cub, "CUB", replace(_cub.CUB, suite_labels=tuple(files)))
    wanted = _cub.CUB.load(Path("source"), Path("cache")).labels_hash
    entry = SuiteDataset(name="cub", loader="cub", sizes=(8, 2, 10), labels_hash=wanted)
    assert load(entry, download=True).labels_hash == wanted
    Path("data/cub/cub_per_class.json").unlink()
    with pytest.raises(MissingDataError, match=r"labels are not the suite's; put http.*per_class"):
        load(entry)
