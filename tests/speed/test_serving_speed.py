"""One picture through a loaded model, against the backbone's own pass."""

import numpy as np
import torch
from generated import seconds
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

import benchmark as cbm
from benchmark._backbones import choose_runtime
from benchmark._inputs import PRESETS
from benchmark._runner import find_dataset, resolve_options

TURNS = 20


def test_one_picture(note_row, tmp_path):
    dataset = find_dataset("shapes-mini", resolve_options(max_images=60)).load()
    cbm.fit(dataset, folds=0).save(tmp_path, with_backbone=True)
    model = cbm.load_model(tmp_path)
    picture = dataset.images.open(0).resize((500, 375), Image.Resampling.BILINEAR)
    name = PRESETS["light"]["self_supervised"]
    dtype = choose_runtime("cpu").dtype  # That of the model, which was fitted here.
    backbone = AutoModel.from_pretrained(name, dtype=dtype).eval()
    batch = AutoImageProcessor.from_pretrained(name)(images=picture, return_tensors="pt").to(dtype)
    calls = {
        "backbone": torch.inference_mode()(lambda: backbone(**batch)),
        "predict": lambda: model.predict(picture),
        "heat_maps": lambda: model.heat_maps(picture),
    }
    assert len(model.predict(picture)) == 1
    # In turns, so that other work on the machine falls on all alike.
    times = np.median([[seconds(call)[0] for call in calls.values()] for _ in range(TURNS)], axis=0)
    note = f"predict takes {times[1] / times[0]:.2f} passes, heat_maps {times[2] / times[0]:.2f}"
    note_row(times[0], times[1], note)
