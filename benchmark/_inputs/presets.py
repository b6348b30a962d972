"""The pretrained models of a run, for a laptop and for the paper."""

from dataclasses import dataclass
from typing import Any

from benchmark.methods import Need

PRESETS: dict[str, dict[str, Any]] = {
    "light": {
        "image_text": "google/siglip-base-patch16-224",
        "self_supervised": "facebook/dinov2-small",
        "detector": "google/owlvit-base-patch32",
        "cnn": "timm/resnet18.a1_in1k",
        "detector_size": 320,
        "detector_images": 2_000,
    },
    "paper": {
        "image_text": "open_clip:ViT-L-14-quickgelu:openai",
        "self_supervised": "facebook/dinov3-vit7b16-pretrain-lvd1689m@256",
        "detector": "IDEA-Research/grounding-dino-base",
        "cnn": "timm/resnet18.tv_in1k",
    },
}


CROPPING_PRESETS = ("paper",)
"""They reproduce published rows, which were measured with each library's centre crop."""
SPARED_NEEDS = {"paper": {Need.ZOOM: "a zoom doubles the encoding"}}
"""By preset, with the reason: a method with such a need runs only if it is named."""


@dataclass(frozen=True)
class ModelCost:
    """For a run's estimates. Operations are about 2 × weights × tokens, for one picture."""

    size: float
    """Of its weights in float32, in bytes."""
    operations: float
    dimensions: int = 0
    token_bytes: int = 0
    """0 if unknown."""
    side: int = 224


_LIGHT, _PAPER = PRESETS["light"], PRESETS["paper"]
_CUT_TOKENS = 49_152
_RESNET = ModelCost(0.05e9, 3.6e9, 512)
MODEL_COSTS = {
    _LIGHT["image_text"]: ModelCost(0.81e9, 35e9, 768, _CUT_TOKENS),
    _LIGHT["self_supervised"]: ModelCost(0.09e9, 12e9, 384),
    _LIGHT["detector"]: ModelCost(0.61e9, 110e9, side=768),
    _LIGHT["cnn"]: _RESNET,
    _PAPER["image_text"]: ModelCost(1.7e9, 160e9, 768, _CUT_TOKENS),
    _PAPER["self_supervised"]: ModelCost(27e9, 3_500e9, 4_096, _CUT_TOKENS),
    _PAPER["detector"]: ModelCost(0.93e9, 1_000e9, side=800),
    _PAPER["cnn"]: _RESNET,
}
TYPICAL_MODEL = ModelCost(0.35e9, 35e9, 768)
"""A ViT-B/16, for any other."""
