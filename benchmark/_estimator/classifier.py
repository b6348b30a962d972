"""A concept bottleneck model as a scikit-learn estimator."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from benchmark._backbones import choose_runtime
from benchmark._common import Array, InputError
from benchmark._estimator.rows import held_out, weighted_rows
from benchmark._plugins import METHODS, checked_config, load_method, new_config
from benchmark._protocol import checked_corrector, checked_prediction, fit_seeded, own_random_state
from benchmark.datasets import UNKNOWN, Concept, Schema, read_concepts, read_known
from benchmark.methods import (
    RUN_WITHOUT_PICTURES,
    Inputs,
    Method,
    Need,
    Prediction,
    Supervision,
    TrainingData,
)

_BLOCK_ROWS = 256


def _in_blocks(count: int, compute: Callable[[Array], Array]) -> Array:
    """`compute(rows)` on blocks of one size, so that an image is rounded alike in any batch."""
    padded = np.arange(-(-count // _BLOCK_ROWS) * _BLOCK_ROWS) % count
    return np.concatenate([compute(rows) for rows in padded.reshape(-1, _BLOCK_ROWS)])[:count]


class ConceptClassifier(ClassifierMixin, BaseEstimator):
    """Predicts concepts from embeddings, and the class from the concepts.

    Args:
        method: A built-in's name, a plugin's file or a `Method` class ("vh-cbm-plus").
        config: Its settings (none).
        validation_share: Of each class, held out for the method to tune its head on (0.125).
        device, random_state: Where it is fitted ("cpu"), and its seed (0).

    >>> X = np.random.RandomState(0).randn(200, 4)
    >>> C = (X[:, :2] > 0).astype(float)
    >>> y = C.prod(axis=1)
    >>> C[50:] = np.nan  # Only 50 images have concept labels.
    >>> model = ConceptClassifier(method="vh-cbm-plus").fit(X, y, concepts=C)
    >>> model.predict_concepts(X).shape
    (200, 2)
    >>> model.predict(X[:2], known=[[1, 1], [0, np.nan]]).tolist()
    [1.0, 0.0]

    After `fit` it has `classes_`, `concept_names_`, `activation_names_` (the columns of
    `predict_concepts`) and the fitted `method_`.
    """

    def __init__(
        self,
        method: str | Path | type[Method] = "vh-cbm-plus",
        *,
        config: dict[str, Any] | None = None,
        validation_share: float = 0.125,
        device: str = "cpu",
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.config = config
        self.validation_share = validation_share
        self.device = device
        self.random_state = random_state

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """With `deep`, also each setting in `config`, as `config__KEY`."""
        settings = (self.config or {}) if deep and isinstance(self.config, dict) else {}
        return dict(super().get_params(deep)) | {f"config__{k}": v for k, v in settings.items()}

    def set_params(self, **params: Any) -> Self:
        """Among `params`, `config__KEY` sets one of the method's settings."""
        nested = {key: params.pop(key) for key in list(params) if key.startswith("config__")}
        super().set_params(**params)
        if nested:
            settings = {key.removeprefix("config__"): value for key, value in nested.items()}
            self.config = {**(self.config or {}), **settings}
        return self

    def _new_method(self) -> tuple[Method, str]:
        """With its device."""
        try:
            entry = METHODS.resolve(
                str(self.method) if isinstance(self.method, Path) else self.method
            )
            method = load_method(entry)
            config = checked_config(entry.name, method, dict(self.config or {}))
            device = choose_runtime(self.device, "fp32").device
        except InputError as error:
            raise ValueError(str(error)) from error
        if lacking := set(map(Need, method.needs)) - RUN_WITHOUT_PICTURES:
            raise ValueError(f"{entry.name} needs {', '.join(sorted(lacking))}; X has embeddings")
        return method(new_config(method, config)), device

    def fit(self, X: Any, y: Any, concepts: Any = None, sample_weight: Any = None) -> Self:
        """`X` is (images, dimensions), `y` (images,), and `concepts` (images, concepts).

        In `concepts`, an array or a DataFrame, NaN is unknown. A column of 0 and 1, booleans or yes
        and no is a binary concept, and any other is a categorical one. An image counts as
        often as its `sample_weight` says.
        """
        if not 0 <= self.validation_share < 1:
            raise ValueError(f"validation_share is {self.validation_share}, not from 0 to under 1")
        method, device = self._new_method()
        X, y = validate_data(self, X, y, dtype=np.float32, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        classes = tuple(map(str, self.classes_))
        if len(classes) < 2:
            raise ValueError("y has one class; a classifier needs two")
        if concepts is None:
            warnings.warn("`concepts` is not given, so the class is the only concept", stacklevel=2)
            schema = Schema((Concept.categorical("class", tuple(f"is {c}" for c in classes)),))
            annotations = labels[:, None].astype(np.int16)
        else:
            schema, annotations = read_concepts(concepts, len(X))
        if not (is_taught := method.supervision != Supervision.NONE):
            annotations = np.full_like(annotations, UNKNOWN)
        elif (annotations == UNKNOWN).all():
            raise ValueError("`concepts` holds only NaN; some images need concept labels")

        given = self.random_state
        seed = given if isinstance(given, int) else int(check_random_state(given).randint(2**31))
        rows, originals = weighted_rows(X, labels, annotations, sample_weight, seed)
        labels, annotations = labels[rows], annotations[rows]
        if len(np.unique(labels)) < 2 or (is_taught and (annotations == UNKNOWN).all()):
            raise ValueError("sample_weight leaves only one class, or no concept label")
        annotated = (annotations != UNKNOWN).any(axis=1)
        held = held_out(labels, annotated, originals, self.validation_share, seed)
        inputs = Inputs(count=len(X), embeddings=X)
        is_full = method.supervision == Supervision.FULL
        data = TrainingData(
            schema=schema,
            classes=classes,
            train=inputs.select(rows[~held]),
            labels=labels[~held],
            annotations=annotations[~held],
            val=inputs.select(rows[held]),
            val_labels=labels[held],
            seed=seed,
            device=device,
            ask_about_validation=annotations[held].copy if is_full else None,
        )
        with own_random_state():
            self.method_ = fit_seeded(method, data)
        self.schema_ = schema
        self.activation_names_ = list(schema.activation_names)
        self.concept_names_ = [concept.name for concept in schema.concepts]
        return self

    def _inputs(self, X: Any) -> Inputs:
        check_is_fitted(self, "method_")
        X = validate_data(self, X, dtype=np.float32, reset=False)
        return Inputs(count=len(X), embeddings=X)

    def _prediction(self, inputs: Inputs) -> Prediction:
        returned = self.method_.predict(inputs)
        return checked_prediction(returned, len(inputs), self.schema_, len(self.classes_))

    def predict_proba(self, X: Any, known: Any = None) -> Array:
        """(images of `X`, classes). `known` is as `concepts`, and corrects each image's own."""
        inputs = self._inputs(X)
        indices = None if known is None else read_known(known, len(inputs), self.schema_)

        def of_block(rows: Array) -> Array:
            block = inputs.select(rows)
            classes = len(self.classes_)
            if indices is None:
                return self._prediction(block).task_probabilities
            return checked_corrector(self.method_, block, classes)(indices[rows])

        precise = _in_blocks(len(inputs), of_block).astype(np.float64)
        return np.asarray(precise / precise.sum(axis=1, keepdims=True))

    def predict(self, X: Any, known: Any = None) -> Array:
        """(images,) members of `classes_`, for `X` and `known` as in `predict_proba`."""
        best = self.predict_proba(X, known).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def predict_concepts(self, X: Any) -> Array:
        """(images of `X`, activations) probabilities, in the order of `activation_names_`."""
        inputs = self._inputs(X)

        def of_block(rows: Array) -> Array:
            probabilities = self._prediction(inputs.select(rows)).concept_probabilities
            if probabilities is None:
                raise ValueError("this method gives no concept probabilities")
            return probabilities

        return _in_blocks(len(inputs), of_block)
