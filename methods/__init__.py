"""The method contract, and the shared parts that a plugin may build on."""

import lazy_loader

# Each name in the stub beside this file loads on first use.
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]

__all__ = [
    "About",
    "Acquisition",
    "Encoder",
    "Head",
    "Inputs",
    "Method",
    "Need",
    "Prediction",
    "Role",
    "Round",
    "State",
    "Supervision",
    "TrainingData",
    "fit_head",
]


def __dir__() -> list[str]:
    return __all__
