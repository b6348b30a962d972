import tracemalloc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import openpyxl
import psutil
import pytest
from PIL import Image
from support import write_photos
from tables import load_columns

from benchmark.datasets import ImageFiles, InputError
from benchmark.datasets._pictures import decoding as _images
from benchmark.datasets._table import sheet as _sheet
from benchmark.datasets._table.loader import load_table

CLEAN = """image,label,split,striped,colour
a,cat,train,1,red
b,dog,train,0,blue
c,cat,val,,red
d,dog,test,1,
"""


def load(text=CLEAN, toml=None, rows=4):
    folder = Path("pets")
    folder.mkdir(exist_ok=True)
    (folder / "labels.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    np.save(folder / "embeddings.npy", np.eye(rows))
    if toml:
        (folder / "dataset.toml").write_text(toml)
    return load_table(folder, Path("cache"))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.active["A1"] = "A sheet of remarks"
    for name, text in sheets.items():
        sheet = book.create_sheet(name)
        for line in ["My pets", "", *text.splitlines()]:
            sheet.append([None, *(int(c) if c.isdigit() else c or None for c in line.split(","))])
    book.save(path)
    return book


def test_blank_is_unknown():
    pets = load()
    assert pets.concepts.tolist() == [[1, 1], [0, 0], [-1, 1], [1, -1]]
    assert pets.schema.activation_names == ("striped", "colour=blue", "colour=red")


@pytest.mark.parametrize(
    "text",
    [
        "\N{BOM}" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        "sep=,\nMy pets, 2024,,,\n\n" + CLEAN.replace("\nc", "\n,,,,\n\nc") + "\n\n",
        CLEAN.replace("image,label,split", "Image,LABEL,Split").replace("train", "Training"),
        CLEAN.replace(",1,", ",Yes,").replace(",0,", ",NO,"),
        CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",false,").replace(",,", ",NA,"),
        CLEAN.replace(",1,", ",+1,").replace(",0,", ",-1,"),
        CLEAN.replace(",1,", ",1.0,").replace(",0,", ",0.00,"),
        CLEAN.replace(",1,", ",1.000e+00,").replace(",0,", ",\N{FULLWIDTH DIGIT ZERO},"),
        CLEAN.replace("c,cat", "c,cat."),
        CLEAN.replace("c,cat", "c,cat\0").replace("a,cat", "\u200ba,cat"),
        CLEAN.replace(",1,", ",WAHR,").replace(",0,", ",FALSCH,"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("red", '"red" '),
        CLEAN.replace("\n", ",,\n"),
        ","
        + "".join(f"{n or ''}{',' * bool(n)}{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(text):
    clean, saved = load(), load(text)
    assert (saved.data_hash, saved.split_hash) == (clean.data_hash, clean.split_hash)


def test_letter_case_does_not_split_a_category():
    pets = load(CLEAN.replace("c,cat,val,,red", "c,CAT,val,,Red"))
    assert pets.labels.tolist() == [0, 1, 0, 1]
    assert pets.schema.width == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("label", "class"), "no column is called 'label'"),
        (b"PK\x03\x04" + bytes(range(256)), "not a text file"),
        (CLEAN[:-8], "line 5: 3 cells.*cut off"),
        (CLEAN.replace("blue", "blue,green"), "line 3: a value under no column"),
        (CLEAN.replace("colour", "Striped"), "appears twice"),
        (CLEAN.replace("val,,", "val,-1,"), "both 0 and -1"),
        (CLEAN.replace("val,,", "val,maybe,"), "mixes yes/no values with 'maybe'"),
        (CLEAN.replace("blue", ""), "one value 'red'"),
        (CLEAN.replace("test", "holdout"), "line 5: the split 'holdout'"),
        (CLEAN.replace("b,dog", "b,"), "line 3: the task label is blank"),
        (CLEAN + "e,cat,test,1,red\n", "5 rows, but embeddings.npy has 4"),
    ],
)
def test_an_ambiguous_or_broken_table_names_the_cause(text, message):
    with pytest.raises(InputError, match=rf"labels\.csv.*{message}"):
        load(text)


def test_limits(monkeypatch):
    rows = "".join(f"i{n},{n % 2},v{n // 2}!\n" for n in range(300))
    with pytest.raises(InputError, match="150 different values, over the limit of 100"):
        load("image,label,patient\n" + rows, rows=300)
    monkeypatch.setattr(_sheet, "MAX_ROWS", 20)
    with pytest.raises(InputError, match="limit of 20 rows"):
        load("image,label,patient\n" + rows, rows=300)
    monkeypatch.setattr(_images, "MAX_PIXELS", 99)
    Image.new("L", (10, 10)).save("large.png")
    assert "over the limit" in ImageFiles([Path("large.png")]).faults()[0]


def test_embeddings_are_never_unpickled():
    load()
    np.save("pets/embeddings.npy", np.array([[object()]] * 4), allow_pickle=True)
    with pytest.raises(InputError, match=r"embeddings\.npy: cannot be read"):
        load_table(Path("pets"), Path("cache"))


def test_a_description_picks_renames_and_declares():
    rows = "".join(
        f"L{n // 2},p{n},{'ab'[n // 2 % 2]},{n},{('F', 'm', 'unknown')[n % 3]}\n" for n in range(40)
    )
    toml = """
        name = "skin"
        missing = ["Unknown"]
        columns = { image = "picture", label = "dx", group = "lesion" }
        concepts.gender = { column = "sex", values = ["m", "f", "x"], prompts = ["A", "B", "C"] }
        concepts.raised = { prompt = "a raised lesion" }
    """
    skin = load("lesion,picture,dx,age,sex\n" + rows, toml, rows=40)
    assert skin.name == "skin"
    assert skin.schema.prompts == ("A", "B", "C", "a raised lesion")
    assert skin.concepts[:3].tolist() == [[1, -1], [0, -1], [-1, -1]]
    assert (skin.split[::2] == skin.split[1::2]).all()
    assert len(skin.rows("train")) == 28
    with pytest.raises(InputError, match=r"dataset\.toml.*colums"):
        load(toml="[colums]")


def test_all_faults_are_listed_at_once(tmp_path):
    Image.effect_noise((64, 64), 50).save("good.jpg")
    Path("cut.jpg").write_bytes(Path("good.jpg").read_bytes()[:900])
    Path("labels.csv").write_text(
        "image,label,split,group,c\ngood.jpg,a,train,g,1\n./good.jpg,b,train,h,0\n"
        "cut.jpg,a,test,g,1\ngone.jpg,b,test,i,0\n"
    )
    with pytest.raises(InputError) as raised:
        load_table(tmp_path, tmp_path / "cache")
    for part in (
        "4 problems",
        "line 2 too",
        "group 'g'",
        "cut.jpg: cannot be read",
        "gone.jpg: no such",
    ):
        assert part in str(raised.value)


def test_a_folder_per_class_with_a_concept_list(tmp_path):
    truth = write_photos(tmp_path / "photos", 30)
    (tmp_path / "photos/warm/._0.png").write_text("left by a file manager")
    (tmp_path / "photos/cool").rename("elsewhere")
    (tmp_path / "photos/cool").symlink_to(tmp_path / "elsewhere")
    photos = load_table(tmp_path / "photos", tmp_path / "cache")
    assert set(photos.ids) == set(truth)
    assert photos.classes == ("cool", "warm")
    assert photos.schema.width == 4
    assert (photos.concepts == -1).all()


ACCENTED = CLEAN.replace("red", "röd").replace("cat", "café")


@pytest.mark.parametrize(
    ("name", "toml"),
    [
        ("labels.csv", None),
        ("Labels.CSV", None),
        ("labels.txt", None),
        ("labels.xlsx", None),
        ("My Pets.xlsx", 'table = "my pets.xlsx"'),
    ],
)
def test_excels_ways_of_saving(name, toml):
    clean = load(ACCENTED)
    expected = clean.data_hash, clean.split_hash, clean.classes
    Path("pets/labels.csv").unlink()
    path = Path("pets", name)
    if path.suffix == ".xlsx":
        workbook(path, pets=ACCENTED)
    elif path.suffix == ".txt":
        path.write_text(ACCENTED.replace(",", "\t"), "utf-16", newline="\r\n")
    else:
        path.write_text(ACCENTED.replace(",", ";"), "cp1252", newline="\r\n")
    if toml:
        Path("pets/Dataset.toml").write_text(toml, "utf-16")
    saved = load_table(Path("pets"), Path("cache"))
    assert (saved.data_hash, saved.split_hash, saved.classes) == expected
    assert name in saved.source
    assert ["'café', 'röd'" in note for note in saved.notes] == [True] * ("1252" in saved.source)


def test_a_workbook_with_merged_cells_or_two_tables():
    load()
    Path("pets/labels.csv").unlink()
    book = workbook("pets/labels.xlsx", pets=CLEAN.replace("test,1", "test,0"))
    book["pets"].merge_cells("E4:E5")
    book.save("pets/labels.xlsx")
    assert load_table(Path("pets"), Path("cache")).concepts[:, 0].tolist() == [1, 1, -1, 0]
    workbook("pets/labels.xlsx", old=CLEAN, new=CLEAN)
    with pytest.raises(InputError, match="sheets 'old', 'new' each hold"):
        load_table(Path("pets"), Path("cache"))


def test_tables_that_are_not_read_are_named():
    load()
    Path("pets/labels (1).csv").write_text(CLEAN)
    workbook("pets/labels.xlsx", pets=CLEAN)
    assert load().notes == ("files that are not read: labels (1).csv, labels.xlsx",)
    Path("pets/labels.csv").rename("pets/labels.tsv")
    with pytest.raises(InputError, match=r"labels\.tsv and labels\.xlsx; keep one"):
        load_table(Path("pets"), Path("cache"))


@pytest.mark.parametrize("column", ["label", "striped", "colour"])
@pytest.mark.parametrize("closed_on", [None, 21, 40])
def test_an_unclosed_quote_names_its_line(column, closed_on):
    columns = {"label": ["a", "b"] * 30, "striped": ["0", "1"] * 30, "colour": ["x", "y"] * 30}
    columns[column][20] = '"' + columns[column][20]
    if closed_on:
        columns[column][closed_on] += '"'
    lines = [["image", *columns], *zip(map(str, range(60)), *columns.values(), strict=True)]
    with pytest.raises(InputError, match=r"labels\.csv, line 22: a quote opens"):
        load("".join(",".join(line) + "\n" for line in lines), rows=60)


def test_a_remark_may_have_several_lines():
    pets = load_columns(comment=["blurred, dark\nask Kim", "", "", ""])
    assert len(pets) == 4


@pytest.mark.parametrize("word", ["NA", "n/a", "<NA>", "NaN", "#N/A", "#VALUE!", "-1", "-999"])
def test_missing_is_never_a_class_or_a_value(word):
    pets = load_columns(
        label=["cat", "dog", "cat", "dog", word, "dog"],
        split=["train", "train", "val", "test", "test", "test"],
        colour=["red", "blue", word, "red", "red", "blue"],
    )
    assert pets.classes == ("cat", "dog")
    assert pets.ids == ("i0", "i1", "i2", "i3", "i5")
    assert pets.embeddings.argmax(axis=1).tolist() == [0, 1, 2, 3, 5]
    assert pets.concepts[:, 1].tolist() == [1, 0, -1, 1, 0]
    assert "left out 1 row whose task label is unknown" in pets.notes[0]
    assert "line 6" in pets.notes[0]


@pytest.mark.parametrize(
    ("labels", "toml", "classes"),
    [
        ("-1 1 -1 1 -1 1", None, ("-1", "1")),
        ("-1 0 1 -1 0 1", None, ("-1", "0", "1")),
        ("0 1 0 1 -1 1", None, ("0", "1")),
        ("+ - + - + -", None, ("+", "-")),
        ("EU NA AS EU NA AS", 'classes = ["EU", "NA", "AS"]', ("AS", "EU", "NA")),
    ],
)
def test_classes_that_look_like_missing_values(labels, toml, classes):
    pets = load_columns(toml, label=labels.split(), split=["train"] * 3 + ["val", "test", "test"])
    assert pets.classes == classes


@pytest.mark.parametrize("word", ["NA", "-1", "", "None"])
def test_an_unknown_group_is_no_group(word):
    pets = load_columns(group=[word] * 38 + ["g", "g"])
    assert len(set(pets.groups)) == 39
    assert len(pets.rows("test")) in (7, 8, 9)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Unnamed: 0", range(90)),
        ("Unnamed: 0", range(300)),
        ("id", range(90)),
        ("class_id", [3, 4] * 45),
        ("time", [f"2024-03-0{n % 5 + 1} 10:00" for n in range(90)]),
        ("taken", [f"{n % 9 + 1}/3/2024" for n in range(90)]),
        ("annotator", ["kim", "lee"] * 45),
        ("serial", [f"S{n * 7}" for n in range(90)]),
    ],
)
def test_bookkeeping_is_left_out_with_a_note(name, cells):
    pets = load_columns(**{name: list(cells)})
    assert pets.schema.activation_names == ("striped",)
    assert repr(name) in pets.notes[0]


def test_concepts_with_the_names_of_bookkeeping():
    pets = load_columns(fold=[0, 1] * 20, time=["day", "night"] * 20, grid=["fine", "wide"] * 20)
    assert len(pets.schema) == 4
    assert not pets.notes
    pets = load_columns('concepts = ["batch"]', batch=["a", "b"] * 20)
    assert pets.schema.activation_names == ("batch=a", "batch=b")


def concept_list(text):
    Path("pets").mkdir(exist_ok=True)
    Path("pets/Concepts.txt").write_text(text, "utf-8")
    return load("image,label\na,cat\nb,dog\nc,cat\nd,dog\n")


@pytest.mark.parametrize(
    "text",
    [
        "striped\ncolour:red,green",
        "striped \r\n\r\ncolour : red ; green ;",
        "Concepts:\n- striped\n- colour = red | green",
        "1. striped: yes/no\n2. colour (red, green)",
        "# Pets\nstriped  # on the back\ncolour: red or green",
        '"striped",\n"colour: red, green",',
        "striped\ncolour\tred\tgreen",
        "striped\ncolour\uff1ared\u3001green",
        "striped\ncolour:\xa0['red', 'green']",
        "label\nstriped\nimage\ncolour: red/green\nStriped",
    ],
)
def test_a_concept_list_as_people_type_it(text):
    names = concept_list(text).schema.activation_names
    assert names == ("striped", "colour=red", "colour=green")


def test_colons_and_commas_that_are_part_of_a_name():
    names = ("has_wing::brown", "ratio 1:2", "wing (left)", "long, thin tail")
    pets = concept_list("\n".join(names))
    assert pets.schema.activation_names == names
    assert len(pets.notes) == 1
    assert "line 4: 'long, thin tail' is read as one" in pets.notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a\ncolour:\n  - red\nb", "line 2: 'colour' needs 2 to 100 values"),
        ("colour: red, Red", "line 1: 'colour' lists a value twice"),
        ("colour: red, blue\nColour: red, green", "line 2: 'Colour' is on line 1 too"),
        ("label", "no concepts.*it is the label column"),
    ],
)
def test_a_concept_list_that_is_ambiguous(text, message):
    with pytest.raises(InputError, match=message):
        concept_list(text)


def test_embeddings_stay_mapped(monkeypatch):
    load_columns(split=["train", "val", "test", "test"] * 500)
    np.save("pets/embeddings.npy", np.ones((2_000, 10_000), np.float16))
    tracemalloc.start()
    pets = load_table(Path("pets"), Path("cache"))
    assert pets.data_hash
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(pets.embeddings, np.memmap)
    assert peak < pets.embeddings.nbytes / 2
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=2**20))
    with pytest.raises(InputError, match=r"embeddings\.npy: .* more than this machine's"):
        load_table(Path("pets"), Path("cache"))


@pytest.mark.parametrize("value", [np.nan, 1e300])
def test_an_embedding_that_is_no_float32_is_named(value):
    load()
    np.save("pets/embeddings.npy", np.diag([1, 1, value, 1]))
    with pytest.raises(InputError, match="row 3 holds NaN or infinity"):
        load_table(Path("pets"), Path("cache"))


def test_long_lines_are_read_up_to_the_limit():
    wide = load_columns(**{f"{'c' * 1_000}{n}": [0, 1] * 2 for n in range(200)})
    assert len(wide.schema) == 201
    with pytest.raises(InputError, match="line 1: longer than the limit"):
        load("a," * 600_000)
