from ._dataset import ConceptDataset as ConceptDataset
from ._dataset import DatasetSpec as DatasetSpec
from ._errors import InputError as InputError
from ._images import ImageArray as ImageArray
from ._images import ImageFiles as ImageFiles
from ._images import Images as Images
from ._images import faults_unless_verified as faults_unless_verified
from ._images import images_under as images_under
from ._official.download import download as download
from ._schema import UNKNOWN as UNKNOWN
from ._schema import Concept as Concept
from ._schema import Schema as Schema
from ._schema import least_confidence as least_confidence
from ._schema import readable as readable
from ._splits import SPLITS as SPLITS
from ._splits import shuffled as shuffled
from ._table.cells import token as token
from ._table.cells import value_index as value_index
from ._table.loader import load_table as load_table
from ._table.loader import read_embeddings as read_embeddings
from ._table.sheet import Sheet as Sheet
from ._table.sheet import fold as fold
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
