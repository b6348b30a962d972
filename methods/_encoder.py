"""The public name of an encoder plugin's base class."""

from benchmark._backbones import Encoder

__all__ = ["Encoder"]
