from ._acquisition.rules import Acquisition as Acquisition
from ._acquisition.rules import RandomAcquisition as RandomAcquisition
from ._acquisition.rules import Round as Round
from ._contract import Detections as Detections
from ._contract import Head as Head
from ._contract import Inputs as Inputs
from ._contract import Need as Need
from ._contract import Prediction as Prediction
from ._contract import Supervision as Supervision
from ._contract import TrainingData as TrainingData
from ._heads.dense import fit_head as fit_head
from ._heads.sparse import heads_by_sparsity as heads_by_sparsity
from ._method import SAME_PROBABILITY as SAME_PROBABILITY
from ._method import Method as Method
from ._method import linear_head as linear_head
from ._method import restore_state as restore_state
from ._method import saved_state as saved_state
from ._models.detectors import load_detector as load_detector
from ._models.encoders import Encoder as Encoder
from ._models.encoders import as_array as as_array
from ._models.encoders import encode_batches as encode_batches
from ._models.encoders import load_encoder as load_encoder
from ._models.libraries import timm_model as timm_model
from ._models.prefetch import prefetched as prefetched
from ._models.probes import probe_pictures as probe_pictures
from ._models.probes import seen_box as seen_box
from ._models.runtime import Runtime as Runtime
from ._models.runtime import choose_runtime as choose_runtime
from ._models.runtime import use_device as use_device
from ._models.weights import Weights as Weights
from ._models.weights import is_downloaded as is_downloaded
from ._models.weights import is_grounding_dino as is_grounding_dino
from ._models.weights import locate as locate
from ._models.weights import named_openai as named_openai
from ._parts.numerics import array as array
from ._parts.numerics import tensor as tensor
from ._parts.scaling import Standardiser as Standardiser
from ._state import State as State

__all__ = [
    "Acquisition",
    "Encoder",
    "Head",
    "Inputs",
    "Method",
    "Need",
    "Prediction",
    "Round",
    "State",
    "Supervision",
    "TrainingData",
    "fit_head",
]
