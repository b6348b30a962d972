"""Pretrained encoders and detectors, and the devices that they run on."""

import lazy_loader

# Each name in the stub beside this file loads on first use.
__getattr__ = lazy_loader.attach_stub(__name__, __file__)[0]
