from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import write_photos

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
    np.save(folder / "embeddings.npy", np.eye(rows, 3))
    if toml:
        (folder / "dataset.toml").write_text(toml)
    return load_table(folder, Path("cache"))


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
    assert pets.labels.tolist() == [0, 1, 0, 1] and pets.schema.width == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("label", "class"), "no header row.*'label'"),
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
    rows = "".join(f"i{n},{n % 2},v{n}\n" for n in range(150))
    with pytest.raises(InputError, match="150 different values, over the limit of 100"):
        load("image,label,patient\n" + rows, rows=150)
    monkeypatch.setattr(_sheet, "MAX_ROWS", 20)
    with pytest.raises(InputError, match="limit of 20 rows"):
        load("image,label,patient\n" + rows, rows=150)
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
    assert skin.name == "skin" and skin.schema.prompts == ("A", "B", "C", "a raised lesion")
    assert skin.concepts[:3].tolist() == [[1, -1], [0, -1], [-1, -1]]
    assert (skin.split[::2] == skin.split[1::2]).all() and len(skin.rows("train")) == 28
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
    assert set(photos.ids) == set(truth) and photos.classes == ("cool", "warm")
    assert photos.schema.width == 4 and (photos.concepts == -1).all()


@pytest.mark.parametrize(
    ("image", "name", "colour"),
    [
        (Image.new("L", (4, 4), 90), "grey.png", (90, 90, 90)),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "print.jpg", (255, 0, 0)),
        (Image.new("RGBA", (4, 4), (0, 0, 0, 0)), "clear.png", (255, 255, 255)),
        (Image.fromarray(np.full((4, 4), 32_768, np.uint16)), "deep.png", (128, 128, 128)),
        (Image.fromarray(np.full((4, 4), 16_384, np.uint16)), "deep.tif", (64, 64, 64)),
    ],
)
def test_image_modes(image, name, colour):
    image.save(name)
    assert ImageFiles([Path(name)]).open(0).getpixel((0, 0)) == pytest.approx(colour, abs=2)


def test_exif_rotation():
    exif, image = Image.Exif(), Image.new("RGB", (32, 16))
    exif[0x0112] = 6
    image.paste("white", (0, 0, 16, 16))
    image.save("sideways.jpg", exif=exif)
    upright = ImageFiles([Path("sideways.jpg")]).open(0)
    assert upright.size == (16, 32) and upright.getpixel((8, 2))[0] > 200
