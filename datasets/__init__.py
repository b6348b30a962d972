"""Files in, `ConceptDataset` out. The names below are what a dataset plugin builds with."""

import lazy_loader

# Each name in the stub beside this file loads on first use.
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]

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


def __dir__() -> list[str]:
    return __all__
