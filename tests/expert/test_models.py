"""fit and predict, with built-in methods and plugins."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny_models
import torch
from expert_support import JOURNAL, OWN, TOPPED
from PIL import Image
from playwright.sync_api import expect
from support import OTHERS, ROOT, plugin, reader, start

import benchmark
from benchmark._answers.journal import Journal
from benchmark._plugins.helpers import text_hash
from benchmark.datasets import UNKNOWN, InputError


def open_predictions(page):
    page.goto(Path("predictions/predictions.html").resolve().as_uri())
    return page.locator(".card").first


def test_a_saved_model_predicts_and_explains_in_another_process(lab):
    assert "run `annotate`" in lab.cli("fit", *OWN)[1]
    annotated = set(lab.answer_round("1.csv").image)
    model = benchmark.fit("photos", backbone=str(OTHERS), examples=True)
    model.save("model")
    assert sorted(path.suffix for path in Path("model").iterdir()) == [
        ".json",
        ".md",
        ".safetensors",
    ]
    Image.fromarray(np.indices((16, 16, 3)).sum(0).astype(np.uint8) // 4 % 2 * 255).save("=odd.png")
    images = [f"photos/{name}" for name in list(lab.truth)[:30]] + ["=odd.png"]
    printed = start("predict", "model", *images).communicate()[0]
    stored, direct = pd.read_csv("predictions/predictions.csv"), model.predict(images)
    assert stored.image[30] == "'=odd.png", printed
    numbers = direct.select_dtypes("floating")
    np.testing.assert_allclose(stored[numbers.columns], numbers, atol=1e-3, equal_nan=False)
    known, colours = stored[:30], [answers["colour"] for answers in lab.truth.values()][:30]
    assert known["value:colour"].tolist() == colours
    assert stored.unfamiliar[30]
    assert known.unfamiliar.sum() <= 2
    assert (known["contribution:colour"] > known[f"contribution:{TOPPED}"].abs()).all()
    assert (known.runner_up != known.label).all()
    assert set(known.most_similar) <= annotated
    assert [lab.truth[image]["colour"] for image in known.most_similar] == colours


def test_a_click_on_the_page_gives_what_set_gives(lab, page):
    lab.answer_round("1.csv")
    lab.cli("fit", *OWN, "--examples")
    cool = next(f"photos/{image}" for image in lab.truth if "cool" in image)
    exact = benchmark.load_model("model").predict(cool, corrections={"colour": "red"}).iloc[0]
    assert (exact.label_before_correction, exact.label) == ("cool", "warm")

    assert lab.cli("predict", "model", cool, "--set", f"{TOPPED}=yes")[0] == 0
    assert open_predictions(page).locator("td").all_inner_texts()[0:3:2] == [TOPPED, "set by you"]
    assert "moved to" in lab.cli("predict", "model", cool, "--examples")[1]
    assert "label_before_correction" in Path("predictions/earlier-1/predictions.csv").read_text()

    card = open_predictions(page)
    expect(card.locator("h2")).to_have_text("cool")
    assert page.evaluate("[...document.images].map(each => each.naturalWidth)") == [16] * 4
    card.get_by_role("button", name="red").click()
    expect(card.locator("h2")).to_have_text("warm")
    shown = "over 99%" if exact.label_probability > 0.995 else f"{exact.label_probability:.0%}"
    expect(card).to_contain_text(f"Probability {shown}. Runner-up: cool")
    card.get_by_role("button", name="red").click()
    expect(card.locator("h2")).to_have_text("cool")


def test_at_a_near_tie_the_page_names_the_label_that_set_gives(lab, page):
    lab.answer_round("1.csv")
    body = """def intervene(self, inputs, known):
    lead = np.where(known[:, :1] >= 0, 1e-6, -1e-6)
    return self.tie + np.hstack([-lead, lead])
def fit(self, data):
    super().fit(data)
    roots = np.sqrt(np.bincount(data.labels))
    self.tie = roots / roots.sum()
def predict(self, inputs):
    task = self.intervene(inputs, np.full((len(inputs), 2), -1))
    return replace(super().predict(inputs), task_probabilities=task)"""
    lab.cli("fit", *OWN, "--method", plugin("tied", body, "LpBudget", "linear_probe"))
    image, values = next(iter(lab.truth.items()))
    lab.cli("predict", "model", f"photos/{image}", "--set", f"colour={values['colour']}")
    assert pd.read_csv("predictions/predictions.csv").label[0] == "warm"
    lab.cli("predict", "model", f"photos/{image}")
    card = open_predictions(page)
    expect(card.locator("h2")).to_have_text("cool")
    expect(card).to_contain_text(f"of training pictures have “{values['colour']}”")
    card.get_by_role("button", name=values["colour"]).click()
    expect(card.locator("h2")).to_have_text("warm")


def test_nothing_of_the_training_pictures_leaves_unless_asked(lab):
    for number, path in enumerate(sorted(Path("photos").glob("*/*.png"))):
        new = path.rename(path.with_stem(f"patient-{number}"))
        lab.truth[f"{new.parent.name}/{new.name}"] = lab.truth.pop(f"{new.parent.name}/{path.name}")
    lab.answer_round("1.csv")
    Image.new("RGB", (16, 16), "red").save("new.png")

    def leaks(*folders):
        files = [file for folder in folders for file in Path(folder).glob("*.*")]
        assert len(files) >= 2 * len(folders)
        text = b"".join(file.read_bytes() for file in files)
        return b"patient-" in text or b"photos" in text, text.count(b'"picture": "')

    lab.cli("fit", *OWN)
    lab.cli("predict", "model", "new.png")
    assert leaks("model", "predictions") == (False, 1)
    assert "fit it with --examples" in lab.cli("predict", "model", "new.png", "--examples")[1]
    lab.cli("fit", *OWN, "--examples")
    lab.cli("predict", "model", "new.png", "--out", "plain")
    assert "patient-" not in Path("plain/predictions.html").read_text()
    lab.cli("predict", "model", "new.png", "--examples", "--out", "asked")
    assert leaks("asked") == (True, 4)


def test_the_page_shows_where_a_concept_was_looked_for(lab, page):
    lab.answer_round("1.csv")
    body = "def heat_maps(self, inputs): return np.array([[[[1], [1]], [[1], [0]]]] * len(inputs))"
    lab.cli("fit", *OWN, "--method", plugin("looking", body, "LpBudget", "linear_probe"))
    lab.cli("predict", "model", f"photos/{next(iter(lab.truth))}")
    card = open_predictions(page)
    expect(card.locator("canvas")).to_be_hidden()
    orange, blue = [255, 110, 0], [0, 60, 255]
    for concept, colours in (("colour", orange * 2), (TOPPED, orange + blue)):
        card.get_by_role("cell", name=concept, exact=True).hover()
        expect(card).to_contain_text(f"what speaks for {concept}")
        pixels = card.locator("canvas").evaluate(
            "c => [...c.getContext('2d').getImageData(0, 0, 1, 2).data]"
        )
        np.testing.assert_allclose(pixels[:3] + pixels[4:7], colours, atol=3)


def test_a_plugin_with_an_mlp_head_drives_annotate_and_is_saved(lab, tmp_path):
    source = (ROOT / "docs/examples/mlp_head.py").read_text()
    own = tmp_path / "elsewhere/mine.py"
    own.parent.mkdir()
    own.write_text(source.replace("    name = ", '    acquisition = "uncertainty"\n    name = '))
    method = ("--method", own, "--set", "hidden=8", "--set", "mlp-head.steps=60")
    lab.answer_round("1.csv", *method)
    lab.answer_round("2.csv", *method, "--round-size", 10)
    second = [question for question in Journal(JOURNAL).rounds[1] if not question.audit]
    assert len(second) > 10
    assert any(question.guesses for question in second)

    assert "cases and 124 concept labels" in lab.cli("fit", *OWN, *method)[1]
    assert json.loads(Path("model/model.json").read_text())["config"] == {"hidden": 8, "steps": 60}
    cool = [f"photos/{image}" for image in lab.truth if "cool" in image][:2]
    frame = benchmark.load_model("model").predict(cool, corrections={"colour": ["red", None]})
    assert frame.label.tolist() == ["warm", "cool"]
    assert (frame["contribution:colour"] > frame[f"contribution:{TOPPED}"].abs()).all()

    moved = own.rename("moved.py")
    assert "name your copy of it with --method" in lab.cli("predict", "model", *cool)[1]
    assert lab.cli("predict", "model", *cool, "--method", moved, "--set", "colour=red")[0] == 0
    assert pd.read_csv("predictions/predictions.csv").label.tolist() == ["warm", "warm"]
    own.write_text("open('ran', 'w')")
    assert "changed since the fit" in lab.cli("predict", "model", *cool)[1]
    assert not Path("ran").exists()


@pytest.mark.parametrize("method", ["lp-budget", "kernel-ridge", "vh-cbm-active"])
def test_built_in_methods_are_saved(cli, table, method):
    assert cli("fit", table, "--method", method)[0] == 0
    assert cli("predict", "model", table / "embeddings.npy", "--set", "round=no")[0] == 0
    assert (pd.read_csv("predictions/predictions.csv").label == "other").mean() > 0.9


def test_each_image_has_its_own_corrections(table):
    model, embeddings = (
        benchmark.fit(table, method="lp-budget"),
        np.load(table / "embeddings.npy")[:3],
    )
    for_each = [{"round": "yes", "colour": "red"}, None, {"round": "no"}]
    alone = [model.predict(embeddings[[n]], corrections=own) for n, own in enumerate(for_each)]
    expected = pd.concat(alone, ignore_index=True).filter(regex="probability|value:|^label$")
    for corrections in (
        for_each,
        {0: for_each[0], 2: for_each[2]},
        {"Round": [True, None, False], "colour": np.array(["RED", "", ""])},
        {"round": [1, UNKNOWN, 0], "colour": ["red", UNKNOWN, UNKNOWN]},
        pd.DataFrame({"round": [1, np.nan, 0], "colour": ["red", pd.NA, None]}),
    ):
        found = model.predict(embeddings, corrections=corrections)[expected.columns]
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-4)
    for corrections, cause in (
        ({"round": ["yes"]}, "1 corrections of 'round' for 3 images"),
        ({"round": ["yes", ["no", "no"], "no"]}, "is a list"),
        ({"colour": "pink"}, "choose from blue, green, red"),
        ({"colour": "red", "Colour": "blue"}, "corrected twice"),
        ({7: {"round": "no"}}, "not among the images"),
        (["yes", "no", "no"], "each image's corrections"),
    ):
        with pytest.raises(InputError, match=cause):
            model.predict(embeddings, corrections=corrections)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("def fit(self, data): super().fit(data); self.extra = object()", "cannot be saved"),
        ("def fit(self, data): 1 / 0", "failed (ZeroDivisionError"),
        (
            "def set_state(self, *state): super().set_state(*state); self.head.bias[0] += 9",
            "change after `get_state`",
        ),
    ],
)
def test_a_method_that_cannot_be_saved_is_refused(cli, table, body, cause):
    code, printed = cli("fit", table, "--method", plugin("mine", body, "LpBudget", "linear_probe"))
    assert code == 2
    assert cause in printed
    assert not Path("model").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--method black-box", "predicts no concepts"),
        ("--method cbm-budget", "has embeddings only"),
        ("--method lp-budget --set typo=1", "no setting 'typo'"),
        ("--method lp-budget --set c=1 --set lp-budget.c=2", "twice"),
        ("--set 5", "write KEY=VALUE"),
        ("--cnn timm/resnet18", "uses no cnn"),
    ],
)
def test_flags_that_would_do_nothing_are_refused(cli, table, flags, cause):
    code, printed = cli("fit", table, *flags.split())
    assert code == 2
    assert cause in printed


def test_other_peoples_files_and_damaged_models(cli, table):
    fit, images = ("fit", table, "--method", "lp-budget"), table / "embeddings.npy"
    cli(*fit)
    Path("mine").mkdir()
    for name, command in (("predictions.csv", ("predict", "model", images)), ("model.json", fit)):
        Path("mine", name).write_text("mine")
        assert cli(*command, "--out", "mine")[0] == 2
        assert Path("mine", name).read_text() == "mine"
    tensors = next(shutil.copytree("model", Path("damaged")).glob("*.safetensors"))
    tensors.write_bytes(tensors.read_bytes()[:-1] + b"?")
    assert "checksum" in cli("predict", "damaged", images)[1]


@pytest.mark.parametrize(
    ("declared", "cause"), [("", "no longer gives the"), ("files = ['weights']", "have changed")]
)
def test_a_model_whose_plugin_reads_a_changed_file_is_refused(table, declared, cause):
    model = benchmark.fit(table, method=reader("HERE / 'weights/w.npy'", declared))
    model.save("model")
    embeddings = np.load(table / "embeddings.npy")
    assert benchmark.load_model("model").predict(embeddings).equals(model.predict(embeddings))
    np.save("weights/w.npy", np.r_[np.ones(59), 0])
    with pytest.raises(InputError, match=cause):
        benchmark.load_model("model")
    with pytest.raises(InputError, match="no longer gives the"):
        model.predict(embeddings)


@pytest.mark.parametrize("role", ["method", "backbone", "cnn"])
@pytest.mark.parametrize("is_listed", [True, False])
def test_a_model_from_elsewhere_runs_no_file_that_the_user_has_not_named(table, role, is_listed):
    benchmark.fit(table, method="lp-budget").save("model")
    code = Path("model/code.py").resolve()
    code.write_text("open('ran', 'w')")
    card, hashed = json.loads(Path("model/model.json").read_text()), text_hash([code])
    weights = {"name": "x", "library": "plugin", "source": f"{code}:X", "revision": hashed}
    card |= {"method": str(code)} if role == "method" else {role: weights, "method": "lf-cbm"}
    if is_listed:
        card["plugins"] = {role: {"path": str(code), "attribute": "X", "code_hash": hashed}}
    Path("model/model.json").write_text(json.dumps(card))
    with pytest.raises(InputError, match=f"--{role} FILE.py|install its package"):
        benchmark.load_model("model")
    assert not Path("ran").exists()


def test_a_local_backbone_may_move_if_its_weights_are_the_same(lab):
    lab.answer_round("1.csv")
    model = benchmark.fit("photos", method="lp-budget", backbone=tiny_models.resnet(Path("here")))
    model.save("model")
    picture = f"photos/{next(iter(lab.truth))}"
    before = model.predict(picture)
    Path("here").rename("there")
    assert "name your copy of it with --backbone" in lab.cli("predict", "model", picture)[1]
    assert benchmark.load_model("model", backbone="there").predict(picture).equals(before)
    torch.manual_seed(1)
    with pytest.raises(InputError, match="is not the here of the fit"):
        benchmark.load_model("model", backbone=tiny_models.resnet(Path("other")))


def test_a_model_keeps_its_view_and_refuses_pictures_on_another_scale(tmp_path):
    backbone = tmp_path / "vit"
    tiny_models.timm_vit(backbone)
    random = np.random.RandomState(0)
    rows = ["image,label,bright"]
    Path("scans").mkdir()
    for n in range(30):
        samples = (random.randint(2_000, size=(24, 48)) + 2_000 * (n % 2)).astype(np.uint16)
        Image.fromarray(samples).save(f"scans/{n}.png")
        rows.append(f"{n}.png,{'ab'[n % 2]},{n % 2}")
    Path("scans/labels.csv").write_text("\n".join(rows))
    Image.fromarray(samples * 16).save("shifted.png")
    predicted = []
    for name in (str(backbone), f"{backbone}@crop"):
        fitted = benchmark.fit("scans", method="lp-budget", backbone=name)
        fitted.save("model")
        model = benchmark.load_model("model")
        predicted.append(model.predict("scans").filter(like="probability").to_numpy())
        assert np.allclose(predicted[-1], fitted.predict("scans").filter(like="probability"))
    assert not np.allclose(*predicted, atol=1e-7, rtol=0)
    with pytest.raises(InputError, match=r"shifted\.png: its values .* fitted on 0 to 4095"):
        model.predict("shifted.png")
