from ._dataset import ConceptDataset as ConceptDataset
from ._dataset import DatasetSpec as DatasetSpec
from ._embeddings import read_embeddings as read_embeddings
from ._errors import InputError as InputError
from ._health.check import check_embeddings as check_embeddings
from ._health.check import check_health as check_health
from ._health.report import Finding as Finding
from ._health.report import HealthReport as HealthReport
from ._names import file_named as file_named
from ._names import fold as fold
from ._names import printable as printable
from ._official.download import download as download
from ._pictures.folders import images_under as images_under
from ._pictures.images import ImageArray as ImageArray
from ._pictures.images import ImageFiles as ImageFiles
from ._pictures.images import Images as Images
from ._pictures.images import faults_unless_verified as faults_unless_verified
from ._schema import UNKNOWN as UNKNOWN
from ._schema import Concept as Concept
from ._schema import Schema as Schema
from ._schema import least_confidence as least_confidence
from ._schema import readable as readable
from ._splits import SPLITS as SPLITS
from ._splits import shuffled as shuffled
from ._table.cells import MAX_CATEGORIES as MAX_CATEGORIES
from ._table.cells import categories as categories
from ._table.cells import is_missing as is_missing
from ._table.cells import token as token
from ._table.cells import value_index as value_index
from ._table.loader import load_table as load_table
from ._table.sheet import Sheet as Sheet
from ._table.sheet import read_sheet as read_sheet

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
