"""The method contract, and the shared parts that a plugin may build on."""

import lazy_loader

# The stub beside this file lists what other packages may import. Each name loads on first use.
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]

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


def __dir__() -> list[str]:
    return __all__
