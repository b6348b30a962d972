"""Each part of vh-cbm-fusion helps on data that are planted for it, and stands aside on others."""

from dataclasses import replace

import numpy as np
import pytest

from benchmark import metrics
from benchmark.datasets import Concept, InputError, Schema
from benchmark.methods import Inputs, TrainingData, zoom_boxes
from benchmark.methods._features.heat import onto_whole
from benchmark.methods.fused_probe import LpClassFusion
from benchmark.methods.vh_cbm_focus import VhCbmFocus
from benchmark.methods.vh_cbm_fusion import VhCbmFusion

SCHEMA = Schema(tuple(Concept.binary(f"c{n}") for n in range(8)))
WIDTH = 64
TEXTS = np.linalg.qr(np.random.RandomState(0).randn(WIDTH, 12))[0].T.astype(np.float32)
BOTH = pytest.mark.parametrize("kind", [VhCbmFusion, LpClassFusion])


def training(train, concepts, labels, answered, **more):
    annotations = np.where(np.arange(len(train))[:, None] < answered, concepts, -1)
    return TrainingData(
        schema=SCHEMA,
        classes=("a", "b"),
        train=train,
        labels=labels,
        annotations=annotations.astype(np.int16),
        val=train.select(np.arange(0)),
        val_labels=labels[:0],
        seed=0,
        **more,
    )


def fitted(kind, data, **settings):
    method = kind(kind.Config(**settings))
    method.fit(data)
    return method


def described(seed, count=400):
    """Both backbones show the concepts faintly."""
    random = np.random.RandomState(seed)
    concepts = random.randint(2, size=(count, 8))
    own, second = (concepts @ TEXTS[:8] + 0.7 * random.randn(2, count, WIDTH)).astype(np.float32)
    return Inputs(count=count, embeddings=own, image_text_embeddings=second), concepts


def auc_with(kind, texts, **settings):
    (train, concepts), (test, truth) = described(0), described(1)
    data = training(train, concepts, np.arange(400) % 2, 24, text_embeddings=texts)
    method = fitted(kind, data, **settings)
    return metrics.concept_roc_auc(truth, method.predict(test).concept_scores), method


@BOTH
def test_text_that_knows_the_concepts_saves_answers(kind):
    assert auc_with(kind, TEXTS[:8])[0] > auc_with(kind, TEXTS[:8], text=False)[0] + 0.08


@pytest.mark.parametrize(
    "texts",
    [np.random.RandomState(1).randn(8, WIDTH).astype("f4"), -TEXTS[:8]],
    ids=["noise", "lies"],
)
def test_text_that_knows_nothing_gets_no_weight(texts):
    auc, method = auc_with(VhCbmFusion, texts)
    assert np.mean(method.details()["text_weight"]) < 0.03
    assert auc > auc_with(VhCbmFusion, texts, text=False)[0] - 0.005


def test_a_wrong_prompt_weighs_less_than_the_right_ones():
    train, concepts = described(0)
    texts = np.vstack([TEXTS[8:9], TEXTS[1:8]])
    data = training(train, concepts, np.arange(400) % 2, 400, text_embeddings=texts)
    wrong, *right = fitted(VhCbmFusion, data).details()["text_weight"]
    assert wrong < 0.5 * min(right)


def scenes(seed, agreement, count=600):
    """The class shows faintly in the middle, and a background plainly all around."""
    random = np.random.RandomState(seed)
    labels = random.randint(2, size=count)
    backgrounds = np.where(random.rand(count) < agreement, labels, 1 - labels)
    concepts = np.where(random.rand(count, 8) < 0.9, labels[:, None], 1 - labels[:, None])
    subject = 0.5 * concepts @ TEXTS[:8] + 0.35 * random.randn(count, WIDTH)
    surround = 3 * backgrounds[:, None] * TEXTS[8] + random.randn(count, 11) @ TEXTS[:11]
    surround -= surround @ TEXTS[:8].T @ TEXTS[:8]
    tokens = np.tile((surround + 6 * TEXTS[11])[:, None, None], (1, 4, 4, 1))
    tokens[:, 1:3, 1:3] = subject[:, None, None]
    inputs = Inputs(
        count=count,
        embeddings=(subject + surround).astype(np.float32),
        patch_tokens=tokens.astype(np.float16),
    )
    return inputs, concepts, labels, backgrounds


@BOTH
def test_a_background_that_goes_with_the_class_is_removed(kind):
    train, concepts, labels, _ = scenes(0, agreement=0.95)
    test, _, truth, _ = scenes(1, agreement=0)
    data = training(train, concepts, labels, 100)
    with_removal, without = (
        (fitted(kind, data, remove_surround=on).predict(test).task_probabilities.argmax(1) == truth)
        for on in (True, False)
    )
    assert with_removal.mean() > without.mean() + 0.15


def test_a_surround_that_a_concept_needs_stays():
    train, concepts, labels, backgrounds = scenes(0, agreement=0.5)
    concepts[:, 0] = backgrounds
    method = fitted(VhCbmFusion, training(train, concepts, labels, 100))
    assert not method.details()["removes_surround"]


def test_the_zoom_follows_the_subject_and_stays_inside():
    tokens = np.tile(TEXTS[0], (4, 8, 8, 1))
    tokens[0, 3:5, 3:5] = tokens[1, 2:4, 4:6] = tokens[2, 6, 1] = TEXTS[1]
    expected = [[0.2, 0.2], [0.325, 0.075], [0, 0.4], [0.2, 0.2]]
    assert zoom_boxes(tokens) == pytest.approx(np.hstack([expected, np.add(expected, 0.6)]))
    assert zoom_boxes(np.zeros((1, 1, 1, 3))) == pytest.approx(np.array([[0.2, 0.2, 0.8, 0.8]]))


def test_a_zooms_effects_keep_their_sum_and_their_place():
    effects = np.zeros((1, 1, 4, 4), dtype=np.float32)
    effects[0, 0, 0, 3] = 2
    placed = onto_whole(effects, np.array([[0.0, 0.4, 0.6, 1.0]]))[0, 0]
    # The cell covers x from 0.45 to 0.6, and y from 0.4 to 0.55.
    assert placed == pytest.approx(2 * np.outer([0, 2, 1, 0], [0, 1, 2, 0]) / 9, abs=1e-5)


def test_a_concept_that_only_the_zoom_shows_is_learnt_and_located():
    def pictures(seed):
        random = np.random.RandomState(seed)
        concepts = random.randint(2, size=(300, 8))
        whole, close = 0.1 * random.randn(2, 300, 4, 4, WIDTH)
        close[:, 0, 0] += 3 * concepts @ TEXTS[:8]
        whole, close = (
            Inputs(count=300, embeddings=t.mean((1, 2), dtype="f4"), patch_tokens=t.astype("f2"))
            for t in (whole, close)
        )
        return replace(whole, zoom=close, zoom_boxes=np.tile([0.5, 0.5, 1, 1], (300, 1))), concepts

    (train, concepts), (test, truth) = pictures(0), pictures(1)
    method = fitted(VhCbmFusion, training(train, concepts, np.arange(300) % 2, 200))
    assert metrics.concept_roc_auc(truth, method.predict(test).concept_scores) > 0.95
    peaks = method.heat_maps(test).reshape(300, 8, 16).argmax(axis=2)
    assert (peaks[truth == 1] == 10).mean() > 0.9
    with pytest.raises(InputError, match="needs images"):
        method.predict(replace(test, zoom=None))


def test_on_embeddings_alone_it_is_focus():
    train, concepts = described(0)
    train = replace(train, image_text_embeddings=None)
    data = training(train, concepts, concepts[:, 0], 60)
    fusion, focus = (fitted(kind, data).predict(train) for kind in (VhCbmFusion, VhCbmFocus))
    assert np.array_equal(fusion.concept_scores, focus.concept_scores)
