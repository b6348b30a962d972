"""What a method is given, and what it must give back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

import numpy as np

from benchmark._common import Array, InputError
from benchmark.datasets import Images, Schema
from benchmark.methods._state import storable

if TYPE_CHECKING:
    from benchmark.methods._method import Method


class Supervision(StrEnum):
    """Which concept labels a method gets: none, those that its budget buys, or all in training."""

    NONE = "none"
    BUDGET = "budget"
    FULL = "full"


class Role(StrEnum):
    """What a row is in a table for. The first three are ranked."""

    METHOD = "method"
    CONTROL = "control"
    CLASS_ONLY = "class only"
    """A control that recognises classes, and never looks for a concept."""
    FLOOR = "floor"
    BLACK_BOX = "black box"
    CEILING = "ceiling"
    """A control that is given the true concepts."""
    GIVEN_GROUPS = "given groups"
    """Any row that needs `Need.SUBGROUPS`, whatever it declares."""
    PERSON = "person"


@dataclass(frozen=True, kw_only=True)
class About:
    """What tables and runs should know of a method. A subclass does not inherit it."""

    role: Role = Role.METHOD
    description: str = ""
    """One sentence, which the page shows for its rows."""
    citation: str = ""
    presets: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """The settings that `--preset light` or `paper` gives in place of `Config`'s defaults."""
    is_quick: bool = False
    """Whether `run --quick` includes it."""
    family: str = ""
    """Shared by methods that differ in their acquisition rule alone."""
    also_with: tuple[str, ...] = ()
    """Further acquisition rules with which `run --all` gives it a row."""
    settings_of: str = ""
    """Another method's name. What `--set` gives that one, this one gets too."""


class Need(StrEnum):
    """What a method reads or runs, besides task labels. It gets no model that it has not named."""

    IMAGE_EMBEDDINGS = "image embeddings"
    TEXT_EMBEDDINGS = "text embeddings"
    CNN_FEATURES = "CNN features"
    PIXELS = "pixels"
    CNN = "a CNN"
    """For `data.models.cnn()`."""
    IMAGE_TEXT_MODEL = "an image-text model"
    """For `data.models.embed(images)`."""
    DETECTIONS = "detections"
    PATCH_TOKENS = "patch tokens"
    ZOOM = "a zoom"
    """For `inputs.zoom`: a second pass of the backbone. It brings the patch tokens too."""
    IMAGE_TEXT_VIEW = "an image-text view"
    """For `inputs.image_text_embeddings` and `data.text_embeddings`, beside another backbone."""
    TRUE_CONCEPTS = "true concepts"
    """For the `true-concepts` control alone."""
    SUBGROUPS = "subgroups"
    """For `data.subgroups`. The row is marked, and not ranked."""


MODEL_ROLES = {
    Need.IMAGE_EMBEDDINGS: "backbone",
    Need.TEXT_EMBEDDINGS: "backbone",
    Need.PATCH_TOKENS: "backbone",
    Need.ZOOM: "backbone",
    Need.IMAGE_TEXT_MODEL: "backbone",
    Need.IMAGE_TEXT_VIEW: "image_text",
    Need.CNN_FEATURES: "cnn",
    Need.CNN: "cnn",
    Need.DETECTIONS: "detector",
}
"""The pretrained model that serves each need."""
MET_BY_EMBEDDINGS = frozenset({Need.IMAGE_EMBEDDINGS, Need.PATCH_TOKENS})
FURTHER_VIEWS = frozenset({Need.ZOOM, Need.IMAGE_TEXT_VIEW})
"""On a dataset that brings its own embeddings, a method goes without these, as without tokens."""
RUN_WITHOUT_PICTURES = MET_BY_EMBEDDINGS | FURTHER_VIEWS
READ_EMBEDDINGS = RUN_WITHOUT_PICTURES | {Need.TEXT_EMBEDDINGS}
READ_TOKENS = frozenset({Need.PATCH_TOKENS, Need.ZOOM})
_Value = TypeVar("_Value")


def model_roles(needs: Iterable[Need]) -> set[str]:
    return {MODEL_ROLES[need] for need in needs if need in MODEL_ROLES}


@dataclass(frozen=True, eq=False, kw_only=True)
class Inputs:
    """Some images, in the forms that the method needs. The other forms are absent."""

    count: int
    embeddings: Array
    """(images, dimensions); no columns unless the method needs image or text embeddings."""
    cnn_features: Array | None = None
    """(images, features) from the frozen CNN."""
    pixels: Images | None = None
    patch_tokens: Array | None = None
    """(images, rows, columns, dimensions) in float16; None if the dataset or backbone has none."""
    zoom: "Inputs | None" = None
    """The embeddings and tokens of a crop around each subject. None wherever the tokens are."""
    zoom_boxes: Array | None = None
    """(images, 4): its left, top, right and bottom, as shares of what the tokens cover."""
    image_text_embeddings: Array | None = None
    """(images, dimensions), in the space of `text_embeddings`. None if the dataset has its own."""
    true_concepts: Array | None = None
    """(images, concepts) value indices, for the `true-concepts` control alone."""

    def __len__(self) -> int:
        return self.count

    def once(self, what: str, basis: object, compute: Callable[[], _Value]) -> _Value:
        """`compute()`. A run keeps it under `what`, for later rounds with an equal `basis`.

        `basis` holds all that the value depends on besides these images.
        """
        return compute()

    def _predicted_by(self, method: "Method") -> "Prediction":
        """`method.predict` of these images. A run keeps it while it tests that method."""
        return method.predict(self)

    def _sample(self, most: int, random: np.random.RandomState) -> tuple[Array, "Inputs"]:
        """The rows and images of a random sample. A small split is its own sample."""
        rows = np.sort(random.permutation(len(self))[:most])
        return rows, self if len(rows) == len(self) else self.select(rows)

    def select(self, rows: Array) -> "Inputs":
        """The images with these (rows,) numbers."""
        forms = {each.name: getattr(self, each.name) for each in fields(Inputs)[1:]}
        chosen: dict[str, Any] = {
            name: form.select(rows) if isinstance(form, Images | Inputs) else form[rows]
            for name, form in forms.items()
            if form is not None
        }
        return Inputs(count=len(rows), **chosen)


@dataclass(frozen=True, eq=False)
class Detections:
    rows: Array
    """The training rows that the detector has seen."""
    scores: Array
    """(rows, activations); 0 for a concept that was not asked about."""
    boxes: Array
    """(rows, activations, 4): left, top, right and bottom, as shares of the image."""
    threshold: float | None
    """The detector's published threshold, if it has one."""


class PixelModels(Protocol):
    """The pretrained models of `Need.CNN` and `Need.IMAGE_TEXT_MODEL`."""

    def cnn(self) -> Any:
        """A fresh timm model without its classifier."""

    def embed(self, images: Images) -> Array:
        """The image-text model's embeddings of further images, such as crops."""


@dataclass(frozen=True, eq=False)
class DeclaredModels:
    """`models`, as far as `needs` names them. The error for any other has the line to write."""

    models: PixelModels
    needs: frozenset[Need]

    def _require(self, need: Need) -> None:
        if MODEL_ROLES[need] not in model_roles(self.needs):
            names = ", ".join(f"Need.{each.name}" for each in Need if each in {*self.needs, need})
            raise InputError(f"the method uses {need}; write in its class: needs = {{{names}}}")

    def cnn(self) -> Any:
        self._require(Need.CNN)
        return self.models.cnn()

    def embed(self, images: Images) -> Array:
        self._require(Need.IMAGE_TEXT_MODEL)
        return self.models.embed(images)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingData:
    """All that `fit` may use. Nothing of the test split is in here."""

    schema: Schema
    classes: tuple[str, ...]
    train: Inputs
    labels: Array
    """(training images,) indices into `classes`."""
    annotations: Array
    """(training images, concepts) value indices, -1 wherever no label has been paid for."""
    val: Inputs
    val_labels: Array
    """(validation images,)."""
    seed: int
    device: str = "cpu"
    precision: str = "fp32"
    """"bf16" if a CNN is to be fine-tuned in mixed precision."""
    text_embeddings: Array | None = None
    """(activations, dimensions), a row for each prompt of the schema."""
    detections: Detections | None = None
    models: PixelModels | None = None
    subgroups: Array | None = None
    """(training images,) indices, −1 where unknown. Only with `Need.SUBGROUPS`."""
    val_subgroups: Array | None = None
    ask_about_validation: Callable[[], Array] | None = field(default=None, repr=False)
    """The oracle behind `validation_concepts`. Only a fully supervised method has one."""

    def validation_concepts(self) -> Array:
        """(validation images, concepts) value indices. A run adds them to the row's labels."""
        if self.ask_about_validation is None:
            raise InputError(
                "validation concepts are for a method with supervision = Supervision.FULL; under a "
                "budget, hold out some of `annotated_rows`"
            )
        return self.ask_about_validation()

    @property
    def annotated_rows(self) -> Array:
        """The training images that have at least one concept label."""
        return np.flatnonzero((self.annotations >= 0).any(axis=1))


@dataclass(frozen=True, eq=False, kw_only=True)
class Prediction:
    """What `predict` returns."""

    concept_scores: Array
    """(images, activations), higher for more likely. A linear head reads these."""
    concept_probabilities: Array | None
    """(images, activations), or None for a method that has none."""
    task_probabilities: Array
    """(images, classes)."""
    concept_decisions: Array | None = None
    """(images, activations) 0/1. By default each concept's most probable value."""
    concept_vectors: Array | None = None
    """(images, activations, dimensions): what the head reads, if that is more than the scores."""

    def decisions(self, schema: Schema) -> Array:
        """(images, activations) 0/1 for the concepts of `schema`."""
        if self.concept_decisions is not None:
            return self.concept_decisions
        assert self.concept_probabilities is not None
        return schema.activations(schema.most_probable(self.concept_probabilities))

    def as_arrays(self) -> Self:
        """With tensors and lists as float32 arrays, which is how predictions are stored."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return replace(
            self, **{k: np.asarray(v, np.float32) for k, v in values.items() if v is not None}
        )


@storable
@dataclass(frozen=True, eq=False)
class Head:
    """A linear task head on the concept scores."""

    weight: Array
    """(activations, classes)."""
    bias: Array
    """(classes,)."""

    def probabilities(self, scores: Array) -> Array:
        """(images, classes), from (images, activations) `scores`."""
        logits = scores @ self.weight + self.bias
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))
