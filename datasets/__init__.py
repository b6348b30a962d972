"""Files in, `ConceptDataset` out. The names below are what a dataset plugin builds with."""

from benchmark.datasets._dataset import ConceptDataset, DatasetSpec
from benchmark.datasets._errors import InputError
from benchmark.datasets._images import ImageArray, ImageFiles, Images
from benchmark.datasets._schema import UNKNOWN, Concept, Schema

__all__ = [
    "UNKNOWN",
    "Concept",
    "ConceptDataset",
    "DatasetSpec",
    "ImageArray",
    "ImageFiles",
    "Images",
    "InputError",
    "Schema",
]
