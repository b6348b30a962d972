"""The pretrained models of a run, for a laptop and for the paper."""

from typing import Any

_SHORT_TRAINING = {"epochs": 12, "learning_rate": 0.004, "last_budget_only": True}
_AS_PUBLISHED = {"size": 224, "learning_rate": 1e-4}
PRESETS: dict[str, dict[str, Any]] = {
    "light": {
        "image_text": "google/siglip-base-patch16-224",
        "self_supervised": "facebook/dinov2-small",
        "detector": "google/owlvit-base-patch32",
        "cnn": "timm/resnet18.a1_in1k",
        "detector_size": 320,
        "detector_images": 2_000,
        "config": {"cbm-budget": _SHORT_TRAINING, "cbm-full": _SHORT_TRAINING},
    },
    "paper": {
        "image_text": "open_clip:ViT-L-14-quickgelu:openai",
        "self_supervised": "facebook/dinov3-vit7b16-pretrain-lvd1689m@256",
        "detector": "IDEA-Research/grounding-dino-base",
        "cnn": "timm/resnet18.tv_in1k",
        "config": {"cbm-budget": _AS_PUBLISHED, "cbm-full": _AS_PUBLISHED},
    },
}
