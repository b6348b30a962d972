"""Shift, exceptions and location: known answers, planted winners and losers, hidden truths."""

import gc
import types
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import results, write_csv

import benchmark
from benchmark._plugins import DATASETS
from benchmark._results import truth_of_test_split
from benchmark._results.predictions import places_of
from benchmark.datasets import ConceptDataset, load_table, with_label_noise, with_shift
from benchmark.datasets._locations import Locations
from benchmark.methods import Method, Need, Prediction, Supervision, fit_head
from benchmark.metrics import Places, heat_peaks, worst_group_accuracy

COUNT, SIDE = 480, 32
CELLS = """
import numpy as np
from benchmark.methods import Encoder


class Cells(Encoder):
    name = "cells"

    def encode_images(self, images):
        return self.encode_with_tokens(images)[0]

    def encode_with_tokens(self, images):
        tokens = np.array([image.reduce(8) for image in images], dtype=np.float32) / 255
        return tokens.mean(axis=(1, 2)), tokens
"""


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    """A red spot in any of 4 by 4 cells is the concept. The ground goes with the class in training.

    The class is the spot in nine pictures of ten, so the tenth is an exception.
    """
    folder, random = tmp_path_factory.mktemp("spots"), np.random.RandomState(0)
    rows = [["image", "label", "split", "subgroup", "spot", "bright", "mask:spot"]]
    for number in range(COUNT):
        split = ("train", "train", "val", "test", "test")[number % 5]
        label = number // 5 % 2
        has_spot = label ^ (number // 10 % 10 == 0)
        is_water = random.rand() < (0.5 if split == "test" else (0.05, 0.95)[label])
        is_bright = random.rand() < 0.5
        pixels = random.randint(0, 8, (SIDE, SIDE, 3)) + np.array(
            [0, 60 * is_bright, 120 * is_water]
        )
        mask = np.zeros((SIDE, SIDE), dtype=np.uint8)
        top, left = 8 * random.randint(4, size=2)
        mask[top : top + 8, left : left + 8] = has_spot
        pixels[mask > 0, 0] = 250
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"p{number}.png")
        (folder / "outlines").mkdir(exist_ok=True)
        Image.fromarray(mask).save(folder / f"outlines/m{number}.png")
        ground = ("Land", "water")[is_water]
        rows.append(
            [
                f"p{number}.png",
                "ab"[label],
                split,
                ground,
                has_spot,
                int(is_bright),
                f"outlines/m{number}.png",
            ]
        )
    write_csv(folder / "labels.csv", rows)
    (folder.parent / "cells.py").write_text(CELLS)
    return folder


class Planted(Method):
    """Reads the concepts off the mean colour, and the class off the channel `reads`."""

    needs = frozenset({Need.IMAGE_EMBEDDINGS, Need.PATCH_TOKENS})
    supervision = Supervision.NONE
    reads = 0

    def fit(self, data):
        self.cuts = (data.train.embeddings.min(axis=0) + data.train.embeddings.max(axis=0)) / 2

    def predict(self, inputs):
        lit = (inputs.embeddings > self.cuts).astype(np.float32)
        concepts = lit[:, [self.reads, 1]]
        task = np.eye(2)[lit[:, self.reads].astype(int)]
        return Prediction(
            concept_scores=concepts, concept_probabilities=concepts, task_probabilities=task
        )

    def intervene(self, inputs, known):
        own = self.predict(inputs).task_probabilities
        return np.where(known[:, :1] < 0, own, np.eye(2)[known[:, 0]])

    def heat_maps(self, inputs):
        return inputs.patch_tokens[:, None, :, :, 0].repeat(2, axis=1)


class SeesTheSpot(Planted):
    name = "sees"


class ReadsTheGround(Planted):
    name = "ground"
    reads = 2

    def heat_maps(self, inputs):
        return -super().heat_maps(inputs).astype(np.float32)


class MeanToken(Method):
    """Linear in the mean token, with no word about heat maps."""

    name = "mean-token"
    needs = frozenset({Need.PATCH_TOKENS})

    def points(self, inputs):
        means = inputs.patch_tokens.mean(axis=(1, 2), dtype=np.float32)
        return np.column_stack([means, np.ones(len(means))])

    def fit(self, data):
        rows = data.annotated_rows
        self.weight = np.linalg.lstsq(self.points(data.train)[rows], data.annotations[rows])[0]
        self.head = fit_head(
            *(self.points(each) @ self.weight for each in (data.train, data.val)), data
        )

    def predict(self, inputs):
        scores = self.points(inputs) @ self.weight
        task = self.head.probabilities(scores)
        return Prediction(
            concept_scores=scores, concept_probabilities=scores.clip(0, 1), task_probabilities=task
        )


def run_on(folder, out, methods, **options):
    options |= {"backbones": folder.parent / "cells.py", "cache_dir": folder.parent / "cache"}
    small = {"seeds": 1, "budgets": [100], "jobs": 0, "figures": False}
    return benchmark.run(datasets=[folder], methods=methods, out=out, **small | options).set_index(
        "method"
    )


BUILT_IN = ["lp-budget+tokens", "lp-class+tokens", "vh-cbm-focus"]


@pytest.fixture(scope="module")
def out(spots):
    controls = ["class-lookup", "black-box", "black-box+balanced", "black-box+groups"]
    methods = [SeesTheSpot, ReadsTheGround, MeanToken, *BUILT_IN, *controls]
    run_on(spots, spots.parent / "out", methods, pictures=True)
    return spots.parent / "out"


@pytest.fixture(scope="module")
def scores(out):
    return results(out).set_index("method")


def test_the_worst_group_is_the_worst_pair_of_class_and_subgroup(spots, scores):
    test = pd.read_csv(spots / "labels.csv").query("split == 'test'")
    is_right = test.spot == (test.label == "b")
    expected = is_right.groupby([test.label, test.subgroup]).mean().min()
    assert scores.worst_group_accuracy["sees"] == pytest.approx(expected)
    assert worst_group_accuracy(test.label == "b", test.spot == 1, test.subgroup) == pytest.approx(
        expected
    )
    assert scores.worst_group_accuracy["ground"] == 0
    assert (
        scores.worst_group_accuracy["black-box+groups"] > scores.worst_group_accuracy["black-box"]
    )


def test_corrections_lift_the_worst_group_along_its_curve(out, scores):
    assert scores.worst_group_corrected["ground"] == scores.worst_group_accuracy["sees"]
    curve = pd.read_csv(out / "interventions.csv").query(
        "method == 'ground' and policy == 'random'"
    )
    assert curve.worst_group_accuracy.iloc[0] == 0
    assert curve.worst_group_accuracy.is_monotonic_increasing
    area = np.trapezoid(curve.worst_group_accuracy, curve.share_corrected)
    assert scores.intervention_worst_group["ground"] == pytest.approx(area, abs=1e-4)


def test_exceptions_are_the_values_that_a_class_rarely_has(spots, scores):
    table = pd.read_csv(spots / "labels.csv")
    usual = table.query("split == 'train'").groupby("label")[["spot", "bright"]].mean().round()
    test = table.query("split == 'test'")
    is_exception = test[["spot", "bright"]] != usual.loc[test.label].to_numpy()
    is_right = np.column_stack([(test.subgroup == "water") == test.spot, np.ones(len(test))])
    assert scores.exception_accuracy["ground"] == pytest.approx(
        is_right[is_exception.to_numpy()].mean()
    )
    assert scores.exception_accuracy["sees"] == 1
    assert scores.exception_accuracy["class-lookup"] < 0.6


def test_pointing_and_its_controls(scores):
    assert scores.pointing["sees"] == 1
    assert scores.pointing["ground"] == 0
    assert scores.pointing_uniform["sees"] == pytest.approx(1 / 16)
    assert scores.pointing_centre["sees"] < 0.15
    assert scores.pointing_shared["sees"] == 1
    assert (scores.pointing[["mean-token", *BUILT_IN[:2]]] > 0.9).all()
    assert scores.pointing["vh-cbm-focus"] > 0.5  # It also reads the embedding, which has no place.
    assert np.isnan(scores.pointing["class-lookup"])


def test_a_row_that_is_given_the_groups_is_marked_and_not_ranked(out):
    table = pd.read_csv(out / "tables/shift.csv").set_index("method")
    assert np.isnan(table.worst_group_accuracy_rank["black-box+groups (given the subgroups)"])
    assert "exception_accuracy" in pd.read_csv(out / "tables/leaderboard.csv")


def test_the_page_has_pictures_only_when_asked(out, cli, page):
    page.goto(f"{(out / 'index.html').as_uri()}#tab=heat")
    assert page.evaluate("document.querySelector('#maps').naturalWidth") > 500
    page.goto(f"{(out / 'index.html').as_uri()}#tab=curves&policy=worst_group")
    assert page.locator("#intervention-chart canvas").is_visible()
    assert cli("report", out, "--out", "plain", "--no-figures")[0] == 0
    assert "data:image/png" not in Path("plain/index.html").read_text("utf-8")
    page.goto(f"{Path('plain/index.html').resolve().as_uri()}#table=location")
    assert page.locator("#scores th[data-key=pointing_centre]").is_visible()
    assert page.locator("nav [value=heat]").is_hidden()


def reachable(start):
    """Every object that attributes and containers lead to, short of classes and modules."""
    seen, waiting = {}, [start]
    while waiting:
        each = waiting.pop()
        if id(each) not in seen and not isinstance(
            each, type | types.ModuleType | types.FunctionType
        ):
            seen[id(each)] = each
            waiting += [each.base] if isinstance(each, np.ndarray) else gc.get_referents(each)
    return seen.values()


def test_no_subgroup_mask_or_part_is_reachable_in_fit(spots):
    found = []

    class Spy(SeesTheSpot):
        name = "spy"
        needs = frozenset({Need.IMAGE_EMBEDDINGS, Need.PATCH_TOKENS, Need.PIXELS})

        def fit(self, data):
            found.extend([data.subgroups, data.val_subgroups, *reachable(data)])
            super().fit(data)

    assert run_on(spots, "out", [Spy], image_text=spots.parent / "cells.py").error.isna().all()
    assert found[0] is found[1] is None
    assert not any(isinstance(each, ConceptDataset | Locations | Places) for each in found)
    texts = [str(each) for each in found if isinstance(each, str | Path | np.ndarray)]
    assert any("p0.png" in text for text in texts)
    assert not any("water" in text or "outlines" in text for text in texts)


def test_a_saved_model_gives_heat_maps(spots):
    benchmark.fit(spots, backbone=spots.parent / "cells.py", method="lp-budget+tokens").save(
        "model"
    )
    model = benchmark.load_model("model")
    maps = model.heat_maps([spots / "p15.png"])
    mask = np.asarray(Image.open(spots / "outlines/m15.png"))[::8, ::8]
    assert maps.shape == (1, 2, 4, 4)
    assert maps[0, 0].argmax() == mask.argmax() > 0
    plain = benchmark.fit(spots, backbone=spots.parent / "cells.py", method="lp-budget")
    with pytest.raises(benchmark.datasets.InputError, match="no heat maps"):
        plain.heat_maps([spots / "p15.png"])


@pytest.mark.parametrize(
    "kind", ["0 and 1", "jpeg", "transparent", "black on clear", "16 bits", "half size"]
)
def test_a_mask_means_the_same_however_it_is_saved(tmp_path, kind):
    inside = np.zeros((64, 96), dtype=np.uint8)
    inside[16:32, 48:72] = 1
    white = Image.fromarray(255 * inside)
    mask = {
        "0 and 1": Image.fromarray(inside),
        "transparent": Image.merge("RGBA", [white] * 4),
        "black on clear": Image.merge("LA", [Image.fromarray(0 * inside), white]),
        "16 bits": Image.fromarray(inside.astype(np.uint16)),
        "half size": white.reduce(2),
    }.get(kind, white)
    name = "outline.jpg" if kind == "jpeg" else "outline.png"
    (tmp_path / "deep/er").mkdir(parents=True)
    mask.save(tmp_path / "deep/er" / name)
    rows = [["image", "label", "split", "round", "mask"]]
    for number, split in enumerate(["train", "train", "val", "test", "test"]):
        Image.new("RGB", (96, 64), (40 * number, 0, 0)).save(tmp_path / f"{number}.png")
        rows.append([f"{number}.png", number % 2, split, number % 2, name if number != 4 else ""])
    write_csv(tmp_path / "labels.csv", rows)
    places = places_of(truth_of_test_split(load_table(tmp_path, tmp_path / "cache")))
    for position, expected in (((0.6, 0.4), 1), ((0.4, 0.6), 0), ((0.45, 0.4), 0)):
        found = places.contain(np.tile(position, (2, 1, 1)))
        np.testing.assert_array_equal(found, [[expected], [np.nan]])


def test_a_peak_is_placed_within_what_the_model_saw_and_a_flat_map_is_chance():
    maps = np.zeros((4_000, 2, 2, 4), dtype=np.float32)
    maps[:, 0, 1, 0] = 1
    peaks = heat_peaks(maps, np.tile([0.2, 0, 0.6, 1], (4_000, 1)))
    np.testing.assert_allclose(peaks[:, 0], np.tile([0.25, 0.75], (4_000, 1)))
    assert peaks[:, 1].mean(axis=0) == pytest.approx([0.4, 0.5], abs=0.02)


def test_a_part_is_hit_within_an_eighth():
    points = np.array([[[0.5, 0.5], [0.1, 0.1], [np.nan, np.nan]]])
    owns = np.array([[1, 0, 0], [1, 0, 0], [1, 1, 0], [0, 0, 1], [0, 0, 0]], dtype=bool)
    peaks = np.array([[[0.62, 0.5], [0.6, 0.6], [0.1, 0.2], [0.5, 0.5], [0.5, 0.5]]])
    np.testing.assert_array_equal(
        Places(owns=owns, points=points).contain(peaks), [[1, 0, 1, np.nan, np.nan]]
    )


def test_the_shapes_masks_hold_their_own_colours(tmp_path):
    shapes = DATASETS.resolve("shapes-mini").load().load(tmp_path, tmp_path).subsample(60)
    places = places_of(truth_of_test_split(shapes))
    for place, row in enumerate(shapes.rows("test")):
        hues = np.asarray(shapes.images.open(row).convert("HSV"))[:, :, 0] / 25.5
        for concept in range(3):
            mask = np.unpackbits(places.masks[place, places.owns[concept].argmax()], axis=1)
            assert np.median(hues[mask[::2, ::2] > 0].round() % 10) == shapes.concepts[row, concept]


def test_a_planted_shift_thins_training_and_leaves_the_test_split(spots):
    whole = load_table(spots, spots.parent / "cache")
    shifted = with_shift(whole, "BRIGHT", 0.8)
    agrees = shifted.concepts[:, 1] == shifted.labels
    for split in ("train", "val"):
        assert abs(agrees[shifted.rows(split)].mean() - 0.5) == pytest.approx(0.3, abs=0.02)
    assert [shifted.ids[n] for n in shifted.rows("test")] == [
        whole.ids[n] for n in whole.rows("test")
    ]

    class ByTheClass(SeesTheSpot):
        name = "by-the-class"

        def predict(self, inputs):
            plain = super().predict(inputs)
            return replace(plain, concept_probabilities=plain.concept_probabilities[:, [0, 0]])

    found = run_on(spots, "out", [SeesTheSpot, ByTheClass], shift="bright", shift_strength=0.8)
    assert set(found.variant) == {"bright shifted 0.8"}
    assert found.worst_group_concept["sees"] == 1
    assert found.worst_group_concept["by-the-class"] < 0.25


class Sees(Method):
    """Keeps what `fit` was given."""

    name = "keeps"
    given = []  # noqa: RUF012

    def fit(self, data):
        self.given.append(data)
        self.shape = data.schema.width, len(data.classes)

    def predict(self, inputs):
        halves, task = (np.full((len(inputs), n), 1 / n) for n in self.shape)
        return Prediction(
            concept_scores=halves, concept_probabilities=halves, task_probabilities=task
        )


def test_withheld_concepts_and_wrong_labels_reach_every_method(spots):
    whole = load_table(spots, spots.parent / "cache")
    found = run_on(
        spots, "out", [Sees, "true-concepts"], withhold="Spot", label_noise=0.25, seeds=2
    )
    first, second = Sees.given
    assert [concept.name for concept in first.schema.concepts] == ["bright"]
    assert found.f1_task["true-concepts"].max() < 0.65
    assert set(found.table) == {f"{spots.name} (without spot, label noise 0.25)"}
    for labels, split in ((first.labels, "train"), (first.val_labels, "val")):
        assert (labels != whole.labels[whole.rows(split)]).mean() == 0.25
    is_wrong = first.labels != whole.labels[whole.rows("train")]
    assert is_wrong[first.annotated_rows].mean() == pytest.approx(0.25, abs=0.1)
    assert (first.labels != second.labels).any()
    rows = whole.rows("test")
    assert (with_label_noise(whole, 0.5, 0).labels[rows] == whole.labels[rows]).all()


def test_a_number_of_concepts_is_withheld_by_a_seed(run, table):
    hidden = set()
    for seed in range(4):
        flags = ["--withhold", 1, "--withhold-seed", seed]
        code, printed = run("--dataset", table, "--method", "prior", *flags)
        assert code == 0, printed
        hidden.add(printed.partition("withheld from every method: ")[2].splitlines()[0])
    assert len(hidden) > 1
    assert results().table.nunique() == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--withhold 9", "leave one"),
        ("--withhold stripd", "striped"),
        ("--withhold -1", "withhold"),
        ("--withhold-seed 3", "does nothing without"),
        ("--shift absent", "has no 'absent'"),
        ("--shift-strength 0.7", "does nothing without"),
        ("--shift striped --withhold striped", "which --shift scores"),
        ("--shift round", "does not vary among"),
        ("--label-noise 1.5", "label_noise"),
        ("--method black-box+groups", "needs subgroups"),
    ],
)
def test_a_track_that_cannot_be_laid_is_refused(run, table, flags, message):
    code, printed = run(
        "--dataset", table, *flags.split(), *["--method", "prior"] * ("--method" not in flags)
    )
    assert code == 2
    assert message in printed
