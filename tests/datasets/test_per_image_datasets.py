"""WBCAtt and Derm7pt, on small generated files with the quirks of the official ones."""

from pathlib import Path

import numpy as np
import pytest
from painting import paint, painted
from PIL import Image, ImageOps
from support import write_csv

from benchmark._common import InputError, MissingDataError
from benchmark.datasets import ImageFiles
from benchmark.datasets._official.derm7pt import DERM7PT, DERM7PT_MELANOMA
from benchmark.datasets._official.wbcatt import WBCATT

CACHE = Path("cache")
CELLS = ["Basophil", "Eosinophil", "Lymphocyte", "Monocyte", "Neutrophil"]
ATTRIBUTES = {
    "cell_size": ["big", "small"],
    "cell_shape": ["round", "irregular"],
    "nucleus_shape": ["segmented-bilobed", "unsegmented-band", "irregular"],
    "nuclear_cytoplasmic_ratio": ["low", "high"],
    "chromatin_density": ["densely", "loosely"],
    "cytoplasm_vacuole": ["no", "yes"],
    "cytoplasm_texture": ["clear", "frosted"],
    "cytoplasm_colour": ["light blue", "blue", "purple blue"],
    "granule_type": ["small", "round", "nil", "coarse"],
    "granule_colour": ["pink", "red", "nil", "purple"],
    "granularity": ["yes", "no"],
}


def attributes_of(n):
    return [values[n % len(values)] for values in ATTRIBUTES.values()]


def words(dataset, values):
    return [c.values[value] for c, value in zip(dataset.schema.concepts, values, strict=True)]


def write_wbcatt(tables="", images="", second=""):
    folder = Path("wbcatt")
    header = ["img_name", "label", *ATTRIBUTES, "path"]

    def row(n, shift=0):
        path = f"PBC_dataset_normal_DIB/{CELLS[n % 5].lower()}/C_{n}.jpg"
        paint(folder / images / path, n)
        return [f"C_{n}.jpg", CELLS[n % 5], *attributes_of(n + shift), path]

    for split, numbers in {"train": range(12), "val": range(12, 15), "test": range(15, 20)}.items():
        rows = [row(n) for n in reversed(numbers)]
        write_csv(folder / tables / f"pbc_attr_v1_{split}.csv", [header, *rows])
    (folder / second).mkdir(exist_ok=True)
    write_csv(folder / second / "pbc_attr_reannotations.csv", [header, row(17, 1), row(2, 1)])
    (folder / images / "PBC_dataset_normal_DIB/neutrophil/.DS_169665.jpg").write_text("stray")
    paint(folder / images / "PBC_dataset_normal_DIB/platelet/P_1.jpg", 99)
    return folder


@pytest.mark.parametrize(
    "layout",
    [{}, {"tables": "PBC_dataset_normal_DIB"}, {"images": "data/PBC", "second": "re-annotation"}],
)
def test_wbcatt(layout):
    cells = WBCATT.load(write_wbcatt(**layout), CACHE)
    numbers = painted(cells)
    assert sorted(numbers) == list(range(20))
    assert cells.schema.width == 29
    assert [cells.classes[label] for label in cells.labels] == [CELLS[n % 5] for n in numbers]
    assert ((cells.split == "test") == (numbers >= 15)).all()
    assert len(cells.rows("val")) == 3
    for n, first, second in zip(numbers, cells.concepts, cells.second_annotation, strict=True):
        assert words(cells, first) == attributes_of(n)
        if n in (2, 17):
            assert words(cells, second) == attributes_of(n + 1)
        else:
            assert (second == -1).all()


def test_wbcatt_with_files_missing_or_damaged():
    folder = write_wbcatt()
    (folder / "PBC_dataset_normal_DIB/basophil/C_0.jpg").unlink()
    (folder / "pbc_attr_reannotations.csv").unlink()
    cells = WBCATT.load(folder, CACHE)
    assert cells.variant == "partial: 19 of 10,298 images"
    assert cells.second_annotation is None
    table = folder / "pbc_attr_v1_val.csv"
    table.write_text(table.read_text().replace("frosted", "misty"))
    with pytest.raises(InputError, match=r"val\.csv, line 3: cytoplasm_texture is 'misty'"):
        WBCATT.load(folder, CACHE)
    table.unlink()
    with pytest.raises(MissingDataError, match=r"val\.csv"):
        WBCATT.load(folder, CACHE)


DIAGNOSES = {
    "basal cell carcinoma": "basal cell carcinoma",
    "seborrheic keratosis": "seborrheic keratosis",
    **dict.fromkeys(["blue nevus", "clark nevus", "reed or spitz nevus"], "nevus"),
    **dict.fromkeys(["melanoma", "melanoma (0.76 to 1.5 mm)", "melanoma metastasis"], "melanoma"),
    **dict.fromkeys(
        ["dermatofibroma", "lentigo", "melanosis", "miscellaneous", "vascular lesion"],
        "miscellaneous",
    ),
}
CRITERIA = {
    "pigment_network": "absent|typical|atypical",
    "streaks": "absent|regular|irregular",
    "pigmentation": (
        "absent|diffuse regular|localized regular|diffuse irregular|localized irregular"
    ),
    "regression_structures": "absent|blue areas|white areas|combinations",
    "dots_and_globules": "absent|irregular|regular",
    "blue_whitish_veil": "absent|present",
    "vascular_structures": (
        "absent|arborizing|comma|hairpin|within regression|wreath|dotted|linear irregular"
    ),
}
GROUPED = ("012", "012", "01122", "0111", "021", "01", "01111122")


def write_derm7pt():
    root = Path("derm7pt/release_v0")
    (root / "meta").mkdir(parents=True)
    rows = [["case_num", "diagnosis", "seven_point_score", *CRITERIA, "management"]]
    rows[0] += ["clinic", "derm", "case_id", "notes"]
    for n in range(26):
        derm = f"FCL/Fcl{n:03}.{'JPG' if n % 2 else 'jpg'}"
        paint(root / "images" / derm, n)
        paint(root / f"images/A1l/c{n}.jpg", 200)
        criteria = [(v := values.split("|"))[n % len(v)] for values in CRITERIA.values()]
        listed = derm.replace("FCL", "FCl") if n == 16 else derm
        rows.append([n + 1, list(DIAGNOSES)[n % 13], 3, *criteria, "excision"])
        rows[-1] += [listed if n == 4 else f"A1l/c{n}.jpg", listed, "" if n % 9 else "x", ""]
    write_csv(root / "meta/meta.csv", rows)
    for part, name in enumerate(["train", "valid", "test"]):
        rows = [["indexes"], *[[n] for n in range(part, 26, 3)]]
        write_csv(root / f"meta/{name}_indexes.csv", rows)
    return root


def test_derm7pt():
    cases = DERM7PT.load(write_derm7pt().parent, CACHE)
    numbers = painted(cases)
    assert numbers.tolist() == list(range(26))
    assert cases.groups is None
    assert (cases.split == np.array(["train", "val", "test"])[numbers % 3]).all()
    assert [cases.classes[label] for label in cases.labels] == list(DIAGNOSES.values()) * 2
    assert cases.concepts.tolist() == [[int(g[n % len(g)]) for g in GROUPED] for n in numbers]
    assert (len(cases.classes), cases.schema.width) == (5, 19)


def test_melanoma_against_nevus_reads_the_same_folder():
    write_derm7pt()
    cases = DERM7PT_MELANOMA.load(Path("derm7pt-melanoma"), CACHE)
    numbers, names = painted(cases), cases.schema.activation_names
    assert set(numbers % 13) == set(range(2, 8))
    assert (cases.labels == (numbers % 13 >= 5)).all()
    assert (cases.concepts[:, names.index("regular dots and globules")] == (numbers % 3 == 2)).all()
    assert (cases.concepts[:, names.index("blue-whitish veil")] == numbers % 2).all()
    assert (cases.name, cases.classes, len(names)) == ("derm7pt-melanoma", ("nevus", "melanoma"), 8)


def test_the_black_frame_is_cut_off():
    root = write_derm7pt()
    path = root / "images/FCL/Fcl000.jpg"
    ImageOps.expand(Image.new("RGB", (736, 480), "white"), 16).save(path)
    images = DERM7PT.load(root.parent, CACHE).images
    assert images.open(0).size == (718, 462)
    assert np.asarray(images.open(0)).min() > 240
    assert images.digest(0) != ImageFiles([path]).digest(0)


@pytest.mark.parametrize(
    ("indexes", "message"),
    [("26", "count from 0 to 25"), ("0", "in train too"), ("2", "in none of the three")],
)
def test_index_files_that_do_not_fit_the_table(indexes, message):
    root = write_derm7pt()
    (root / "meta/test_indexes.csv").write_text(f"indexes\n{indexes}\n")
    with pytest.raises(InputError, match=message):
        DERM7PT.load(root.parent, CACHE)
