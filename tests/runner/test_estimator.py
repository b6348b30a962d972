"""`ConceptClassifier` as a scikit-learn user meets it."""

import doctest
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import KNN, ROOT

from benchmark import ConceptClassifier
from benchmark._estimator import classifier

RANDOM = np.random.RandomState(0)
TRUTH = pd.DataFrame(
    {"striped": RANDOM.rand(240) < 0.5, "colour": RANDOM.choice(["red", "green", "blue"], 240)}
)
X = pd.get_dummies(TRUTH).to_numpy(float) @ RANDOM.randn(4, 12) + 1.3 * RANDOM.randn(240, 12)
Y = np.where(TRUTH.striped & (TRUTH.colour != "blue"), "tiger", "other")
CONCEPTS = TRUTH.astype(object).mask(RANDOM.rand(240, 2) < 0.6)


@pytest.fixture(scope="module")
def model():
    return ConceptClassifier().fit(X[:160], Y[:160], concepts=CONCEPTS[:160])


def test_it_learns_concepts_from_a_partly_filled_frame(model):
    assert model.activation_names_ == ["striped", "colour=blue", "colour=green", "colour=red"]
    predicted = model.predict_concepts(X[160:]) > 0.5
    assert (predicted == pd.get_dummies(TRUTH[160:]).to_numpy()).mean() > 0.75
    assert (pickle.loads(pickle.dumps(model)).predict_proba(X) == model.predict_proba(X)).all()


def test_each_image_has_its_own_corrections(model):
    plain = model.predict_proba(X[160:])
    corrected = model.predict_proba(X[160:], known=TRUTH[160:])
    accuracy = [(model.classes_[p.argmax(axis=1)] == Y[160:]).mean() for p in (plain, corrected)]
    assert accuracy[0] < accuracy[1]
    assert accuracy[1] > 0.95
    every_other = TRUTH[160:].astype(object)
    every_other.iloc[1::2] = np.nan
    for known in (every_other, every_other[["colour", "striped"]], every_other.to_numpy()):
        mixed = model.predict_proba(X[160:], known=known)
        np.testing.assert_allclose(mixed[::2], corrected[::2], atol=1e-3)
        np.testing.assert_allclose(mixed[1::2], plain[1::2], atol=1e-3)


def test_the_forms_of_one_table_agree():
    def fitted(concepts):
        return ConceptClassifier(KNN).fit(X, Y, concepts=concepts).predict_concepts(X)

    codes = CONCEPTS.replace({"blue": 0, "green": 1, "red": 2}).to_numpy(float)
    words = CONCEPTS.assign(striped=CONCEPTS.striped.map({True: "Yes", False: "no"}))
    expected = fitted(CONCEPTS)
    for form in (codes, codes.tolist(), words, CONCEPTS.convert_dtypes(), words.to_numpy()):
        assert (fitted(form) == expected).all()
    listed = CONCEPTS.assign(
        colour=pd.Categorical(CONCEPTS.colour, ["red", "green", "blue", "tan"])
    )
    assert fitted(listed).shape == (240, 5)


def test_in_a_pipeline_and_a_grid_search():
    search = GridSearchCV(
        make_pipeline(StandardScaler(), ConceptClassifier(KNN)),
        {"conceptclassifier__config": [{"sharpness": 0}, {"sharpness": 8}]},
        cv=2,
    )
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    search.fit(X, Y, conceptclassifier__concepts=CONCEPTS)
    assert search.best_params_["conceptclassifier__config"] == {"sharpness": 8}
    assert (np.random.get_state()[1] == before).all()  # noqa: NPY002


def test_a_plugin_with_its_own_corrections():
    mlp = ConceptClassifier(ROOT / "docs/examples/mlp_head.py").fit(X, Y, concepts=CONCEPTS)
    assert (mlp.predict(X, known=TRUTH) == Y).mean() > 0.95


@pytest.mark.parametrize(
    ("options", "concepts", "message"),
    [
        ({}, CONCEPTS[:10], "has 10 rows and X has 240"),
        ({}, np.full((240, 2), np.nan), "holds only NaN"),
        ({}, np.resize([1, 0, -1], (240, 1)), "holds -1, which may be no or unknown"),
        ({}, X[:, :2], "numbers that name no category"),
        ({}, np.full((240, 1), "red"), "has 1 distinct values"),
        ({"method": "labo"}, CONCEPTS, "labo needs text embeddings"),
        ({"method": "vh-cbm-pls"}, CONCEPTS, "did you mean 'vh-cbm-plus'"),
        ({"config": {"threshold": 1}}, CONCEPTS, "no setting 'threshold'"),
    ],
)
def test_bad_input_names_its_cause(options, concepts, message):
    with pytest.raises(ValueError, match=message):
        ConceptClassifier(**options).fit(X, Y, concepts=concepts)


@pytest.mark.parametrize(
    ("known", "message"),
    [
        (pd.DataFrame({"color": ["red"]}), "did you mean 'colour'"),
        (pd.DataFrame({"colour": ["pink"]}), "has no value pink"),
        ([[2, "red"]], "has no value 2"),
        ([[1]], "has 1 columns, for 2 concepts"),
    ],
)
def test_a_bad_correction_names_its_cause(model, known, message):
    with pytest.raises(ValueError, match=message):
        model.predict_proba(X[:1], known=known)


@pytest.mark.filterwarnings(
    "ignore:`concepts` is not given", "ignore::sklearn.exceptions.SkipTestWarning"
)
def test_scikit_learns_own_checks():
    outcomes = check_estimator(ConceptClassifier("kernel-ridge"), on_fail=None)
    failed = {
        each["check_name"]: each["exception"] for each in outcomes if each["status"] == "failed"
    }
    assert not failed
    assert len(outcomes) > 50


def test_the_docstrings_example():
    outcome = doctest.testmod(classifier)
    assert outcome.attempted
    assert not outcome.failed


def test_a_grid_searches_one_setting_with_sample_weights():
    config = {"thresholds": True}
    search = GridSearchCV(
        ConceptClassifier("lp-budget", config=config), {"config__c": [1e-4, 10]}, cv=2
    )
    search.fit(X, Y, concepts=CONCEPTS, sample_weight=np.linspace(0.5, 2, len(X)))
    assert search.best_estimator_.method_.config.c == search.best_params_["config__c"]
    assert search.best_estimator_.method_.config.thresholds
    assert config == {"thresholds": True}


def test_a_weight_counts_an_image_so_often():
    def fitted(rows=slice(None), **options):
        model = ConceptClassifier("lp-budget", config={"c": 1})
        noise = np.random.RandomState(0).randn(*X.shape)
        return model.fit(noise[rows], Y[rows], concepts=CONCEPTS[rows], **options).predict_proba(
            noise
        )

    is_first = np.asarray(Y) == np.unique(Y)[0]
    assert (
        fitted(sample_weight=np.where(is_first, 2.5, 0.5))[:, 0].mean()
        > fitted()[:, 0].mean() + 0.15
    )
    np.testing.assert_array_equal(
        fitted(sample_weight=np.arange(len(X)) >= 9), fitted(slice(9, None))
    )
    np.testing.assert_array_equal(fitted(sample_weight=np.full(len(X), 0.3)), fitted())
