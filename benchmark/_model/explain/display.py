"""What both pages need to show pictures and concepts."""

import io
from pathlib import Path
from typing import Any

from PIL import Image

from benchmark.datasets import Concept

SHARED_ASSETS = Path(__file__).with_name("assets")


def jpeg(image: Image.Image, longest_side: int) -> bytes:
    image.thumbnail((longest_side, longest_side))
    image.save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()


def describe(concept: Concept) -> dict[str, Any]:
    return {
        "name": concept.name,
        "wording": concept.prompts[0] if concept.is_binary else concept.name.replace("_", " "),
        "is_binary": concept.is_binary,
        "values": concept.values,
    }
