"""The pretrained models of a run, for a laptop and for the paper."""

from typing import Any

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
