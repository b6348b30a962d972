"""From a small set of scans to a model with a chosen sensitivity, which runs from memory."""

import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tiny_models
import torch
from PIL import Image
from support import ROOT, results, write_table
from torch import nn

import benchmark
from benchmark._inputs import PRESETS
from benchmark._model import recipe
from benchmark._model.novelty import Novelty
from benchmark._runner import find_dataset, resolve_options
from benchmark.datasets import Concept, ConceptDataset, InputError, Schema
from benchmark.methods import State
from benchmark.methods._state import pack, unpack

PAGE = (ROOT / "docs/small-datasets.md").read_text(encoding="utf-8")
FINE_TUNED = ROOT / "docs/examples/fine_tuned.py"
SCANS = "data/breast/BrEaST-Lesions_USG-images_and_masks"


@pytest.fixture
def breast(tmp_path, monkeypatch):
    """BrEaST's layout, with malignant lesions brighter, and a tiny model as the backbone."""
    Path(SCANS).mkdir(parents=True)
    random, rows = np.random.RandomState(0), []
    for n in range(1, 93):
        kind = "normal" if n > 90 else "malignant" if n % 5 < 2 else "benign"
        is_bad = kind == "malignant"
        pixels = random.randint(150, size=(40, 48)) + 30 * is_bad + random.randint(40)
        Image.fromarray(pixels.astype(np.uint8)).convert("RGBA").save(f"{SCANS}/case{n:03}.png")
        mask = Image.new("RGBA", (48, 40))
        mask.paste("white", (10, 10, 30, 30))
        mask.save(f"{SCANS}/case{n:03}_tumor.png")
        descriptors = {
            "Shape": "irregular" if is_bad else "oval",
            "Margin": "not circumscribed - angular&indistinct" if is_bad else "circumscribed",
            "Echogenicity": "hypoechoic" if n % 2 else "complex cystic/solid",
            "Posterior_features": "no" if n % 3 else "shadowing",
            "Halo": "yes" if is_bad else "no",
            "Calcifications": {1: "indefinable", 2: "intraductal"}.get(n, "no"),
        }
        descriptors = dict.fromkeys(descriptors, "not applicable") if n > 90 else descriptors
        names = {
            "Image_filename": f"case{n:03}.png",
            "Mask_tumor_filename": f"case{n:03}_tumor.png",
        }
        rows.append(names | descriptors | {"Skin_thickening": "no", "Classification": kind})
    table = "data/breast/BrEaST-Lesions-USG-clinical-data-Dec-15-2023.xlsx"
    pd.DataFrame(rows).to_excel(table, index=False)
    backbone = tiny_models.dinov3(tmp_path / "backbone")
    monkeypatch.setitem(PRESETS["light"], "self_supervised", backbone)
    assert recipe.PRESET["self_supervised"] == backbone
    return backbone


def test_breast_is_read_as_downloaded(breast):
    dataset = find_dataset("breast", resolve_options()).load()
    assert (len(dataset), dataset.positive, dataset.schema.width) == (90, "malignant", 21)
    names = np.array(dataset.schema.activation_names)
    first, second = dataset.schema.activations(dataset.concepts[:2])
    assert names[first == 1].tolist() == [
        *("shape=irregular", "margin::indistinct", "margin::angular"),
        *("echogenicity=hypoechoic", "posterior features=no", "halo"),
    ]
    assert (names[np.isnan(first)].tolist(), second[-2]) == (["calcifications"], 1)
    owns = dataset.locations.arrays(dataset.schema)["owns"].any(axis=1)
    unplaced = [
        each.name for each, own in zip(dataset.schema.concepts, owns, strict=True) if not own
    ]
    assert unplaced == ["posterior features", "skin thickening"]


def test_the_manuals_page_runs(breast, cli, monkeypatch):
    commands = re.findall(r"(?ms)^```sh\n(.*?)^```", PAGE)
    for line in "".join(commands).replace("\\\n", "").splitlines():
        line = line.replace("facebook/dinov2-small", breast)
        quick = ["--seeds=1", "--jobs=0", "--no-figures"] * (" run " in line)
        code, printed = cli(*shlex.split(line)[1:], *quick)
        assert code == 0, printed
        if " fit " in line:
            assert printed.index("Sensitivity") < printed.index("The concepts")
            assert "learnt from 90 cases" in printed
    assert results().roc_auc_task.max() > 0.75
    assert len(pd.read_csv("predictions.csv").image.unique()) == 90
    assert "aims at finding 90%" in Path("model/model-card.md").read_text()

    from_file = benchmark.load_model("model").predict(f"{SCANS}/case001.png")
    shutil.rmtree(breast)
    monkeypatch.setenv("CBM_CACHE_DIR", "empty")
    scope = {}
    exec(re.search(r"(?ms)^```python\n(.*?)^```", PAGE)[1], scope)
    pd.testing.assert_frame_equal(scope["result"].iloc[:, 1:], from_file.iloc[:, 1:])
    assert scope["maps"].shape[:2] == (1, 11)
    assert not Path("empty").exists()


def test_pictures_in_memory_are_as_their_files(breast):
    model = benchmark.fit("breast", method="lp-budget", folds=0)
    paths = [f"{SCANS}/case00{n}.png" for n in (1, 2)]
    expected = model.predict(paths).iloc[:, 1:]
    pictures = [Image.open(path) for path in paths]
    grey = np.stack([np.asarray(each.convert("L")) for each in pictures])
    turned = pictures[0].transpose(Image.Transpose.ROTATE_90)
    turned.getexif()[0x0112] = 6
    colour = np.repeat(grey[..., None], 3, axis=3)
    for given in (pictures, iter(pictures), grey, colour, torch.tensor(colour), [turned, grey[1]]):
        pd.testing.assert_frame_equal(model.predict(given).iloc[:, 1:], expected)
    for given in (pictures[0], grey[0], colour[0]):
        assert model.predict(given).label_probability[0] == pytest.approx(
            expected.label_probability[0], abs=1e-4
        )
    for given, cause in (
        (colour[0] / 255, "give uint8"),
        (colour[0].transpose(2, 0, 1), "one picture or three"),
        (3, "PIL images, arrays of pixels"),
        ([paths[0], pictures[0]], "paths among pictures"),
    ):
        with pytest.raises(InputError, match=cause):
            model.predict(given)


def noisy(rows, seed):
    """A quarter are ill, and the classes overlap."""
    random = np.random.RandomState(seed)
    labels = (random.rand(rows) < 0.25).astype(int)
    return ConceptDataset(
        name="noisy",
        schema=Schema((Concept.binary("spot"),)),
        classes=("well", "ill"),
        ids=tuple(map(str, range(rows))),
        labels=labels,
        concepts=labels[:, None] ^ (random.rand(rows, 1) < 0.1),
        split=np.resize(["train", "train", "val", "test"], rows),
        drawn=("train", "val", "test"),
        embeddings=(random.randn(rows, 10) + 0.45 * labels[:, None]).astype(np.float32),
    )


def test_the_sensitivity_holds_on_new_cases_and_the_estimate_is_not_in_sample():
    new, found, plain = noisy(4_000, 99), [], []
    for seed in range(4):
        options = {"method": "lp-budget", "positive": "ill"}
        for shares, wanted in ((plain, None), (found, 0.9)):
            model = benchmark.fit(noisy(240, seed), sensitivity=wanted, **options)
            is_called = model.predict(new.embeddings).label == "ill"
            shares.append(is_called[new.labels == 1].mean())
        _, low, high = model._card.estimate.scores["Specificity"]
        assert low - 0.1 < 1 - is_called[new.labels == 0].mean() < high + 0.1
    assert np.mean(plain) < 0.75
    assert np.mean(found) == pytest.approx(0.9, abs=0.04)

    random = np.random.RandomState(0)
    noise = noisy(120, 0)
    noise = type(noise)(**vars(noise) | {"embeddings": random.randn(120, 300).astype(np.float32)})
    assert benchmark.fit(noise, method="lp-budget")._card.estimate.scores["AUC(Y)"][0] < 0.65


def test_a_test_split_of_the_users_own_is_never_learnt_from(cli):
    table = write_table(Path("toy"))
    code, printed = cli("fit", table, "--method=lp-budget")
    assert code == 0
    assert "on 210 cases" in printed
    assert "The 90 of your test split are left out" in printed
    for flags, cause in (
        (["--sensitivity=0.9"], "needs --positive, one of: apple, other"),
        (["--sensitivity=90"], "such as 0.9"),
        (["--sensitivity=0.999", "--positive=apple"], "it takes 999 positive cases"),
        (["--with-backbone"], "has no backbone"),
    ):
        code, printed = cli("fit", table, "--method=lp-budget", *flags)
        assert (code, cause in printed) == (2, True), printed
    with Path("model/model-card.md").open("a") as card:
        card.write("Approved for the night shift.")
    code, printed = cli("fit", table, "--method=lp-budget")
    assert (code, "rename it" in printed) == (2, True)


def test_unfamiliar_has_its_false_alarms_and_sees_both_kinds_of_stranger():
    random = np.random.RandomState(0)

    def draw(count, centre):
        return (random.randn(count, 40) + 3 + np.eye(40)[0] * centre).astype(np.float32)

    known = np.vstack([draw(300, -5), draw(300, 5)])
    novelty = Novelty.fit(known, np.arange(600) // 300, list(map(str, range(600))))

    def flagged(points):
        return np.mean(novelty.unfamiliarity(points) > 1)

    assert flagged(np.vstack([draw(1_000, -5), draw(1_000, 5)])) == pytest.approx(0.05, abs=0.025)
    assert flagged(draw(200, 0)) > 0.9  # Between the classes.
    assert flagged(draw(200, 5) + 2 * random.randn(40).astype(np.float32)) > 0.9


def test_the_fine_tuning_example_is_counted_checked_and_saved(breast, run, cli, tmp_path):
    cnn = tiny_models.resnet(tmp_path / "cnn")
    small = ("size=32", "epochs=2")
    settings = (f"--set=fine-tuned.{each}" for each in small)
    assert run("--dataset=breast", "--method", FINE_TUNED, "--cnn", cnn, *settings)[0] == 0
    dataset = find_dataset("breast", resolve_options()).load()
    row = results().iloc[0]
    assert row.labels == (dataset.concepts[dataset.split != "test"] >= 0).sum()
    assert row.budget == row.images_opened == (dataset.split != "test").sum()

    flags = ("--method", FINE_TUNED, "--cnn", cnn, "--folds=0", *(f"--set={x}" for x in small))
    code, printed = cli("fit", "breast", *flags)
    assert code == 0, printed
    shutil.rmtree(cnn)
    assert len(benchmark.load_model("model").predict(Image.new("RGB", (9, 9)))) == 1

    Path("cheat.py").write_text(
        FINE_TUNED.read_text().replace("Supervision.FULL", "Supervision.BUDGET")
    )
    code, printed = cli("check-plugin", "cheat.py")
    assert (code, "validation concepts are for" in printed) == (1, True)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 3)
        self.second.weight = self.first.weight
        self.activation = nn.functional.gelu
        self.register_buffer("shift", torch.rand(3), persistent=False)

    def forward(self, values):
        return self.second(self.activation(self.first(values))) + self.shift


class Owner:
    def fit(self):
        """Its globals hold `Block`."""


def test_modules_are_restored_from_json_and_arrays():
    import timm
    import torchvision

    pixels = torch.rand(2, 3, 32, 32)
    modules = {
        "own": (Block(), torch.rand(2, 3)),
        "vit": (timm.create_model("test_vit", img_size=32), pixels),
        "convnext": (timm.create_model("test_convnext"), pixels),
        "torchvision": (torchvision.models.mobilenet_v3_small(), pixels),
        "attention": (nn.TransformerEncoderLayer(4, 2, 8), torch.rand(2, 3, 4)),
    }
    state = pack({name: module.eval() for name, (module, _) in modules.items()}, Owner)
    restored = unpack(State(state.arrays, json.loads(json.dumps(state.values))), Owner)
    for name, (module, given) in modules.items():
        assert torch.allclose(restored[name](given), module(given), atol=1e-5), name
    assert restored["own"].first.weight is restored["own"].second.weight


@pytest.mark.parametrize(
    "reference",
    [
        ["os", "system"],
        ["torch.nn.modules.module", "torch.load"],
        ["torch.nn.functional", "torch.fx.GraphModule"],
        ["torch.nn.functional", "importlib.import_module"],
        ["", "Path"],
    ],
)
def test_a_state_can_name_nothing_but_layers(reference):
    with pytest.raises((ValueError, AttributeError)):
        unpack(State({}, {"network": {"reference": reference}}), Owner)
