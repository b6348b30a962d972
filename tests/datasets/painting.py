"""Pictures that carry their own number."""

import numpy as np
from PIL import Image


def paint(path, number, mode="RGB"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (8, 8), number).convert(mode).save(path, quality=100)


def painted(dataset):
    return np.array([dataset.images.open(row).getpixel((0, 0))[1] for row in range(len(dataset))])
