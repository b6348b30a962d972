"""Crops of training images to a detected concept, as VLG-CBM's augmentation."""

from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image
from torchvision.ops import box_iou

from benchmark._common import Array, digest
from benchmark.datasets import Images

_SAME_REGION = 0.5


@dataclass(frozen=True, eq=False)
class Crops(Images):
    whole: Images
    boxes: Array

    def __len__(self) -> int:
        return len(self.boxes)

    def open(self, row: int) -> Image.Image:
        image = self.whole.open(row)
        left, top, right, bottom = (self.boxes[row] * (image.size * 2)).astype(int).tolist()
        return image.crop((left, top, max(right, left + 2), max(bottom, top + 2)))

    def select(self, rows: Array) -> "Crops":
        return Crops(self.whole.select(rows), self.boxes[rows])

    def digest(self, row: int) -> str:
        return digest(self.whole.digest(row), self.boxes[row].tolist())


def crop_to_concepts(
    images: Images, present: Array, boxes: Array, seed: int
) -> tuple[Crops, Array]:
    """Each image cut to one of its detected concepts, and the concepts that the crop shows."""
    draws = np.random.default_rng(seed).random(present.shape)
    chosen = boxes[np.arange(len(boxes)), (draws * present).argmax(axis=1)]
    chosen[~present.any(axis=1)] = 0, 0, 1, 1
    overlaps = [
        box_iou(torch.tensor(crop[None]), torch.tensor(own))[0].numpy()
        for crop, own in zip(chosen, boxes, strict=True)
    ]
    return Crops(images, chosen), present & (np.array(overlaps) > _SAME_REGION)
