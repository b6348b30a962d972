"""The annotation loop on real photographs. Set CBM_REAL_DATA to a data folder with `cub` in it."""

import json
import os
from pathlib import Path

import pytest
from browser_expert import annotating, answer_until, saved
from support import write_csv

import benchmark
from benchmark._inputs.cache import default_cache
from benchmark._inputs.presets import PRESETS
from benchmark._runner.dataset_ref import find_dataset
from benchmark._runner.options import resolve_options
from benchmark.metrics import concept_f1

DATA, CACHE = os.environ.get("CBM_REAL_DATA"), default_cache()


@pytest.mark.skipif(not DATA, reason="CBM_REAL_DATA is not set")
def test_annotating_cub_in_a_browser_matches_the_simulated_expert(page):
    places = {"data_dir": DATA, "cache_dir": CACHE}
    cub = find_dataset("cub", resolve_options(**places)).load()
    names, paths = cub.schema.activation_names, list(map(str, cub.images.paths))
    rows = zip(paths, (cub.classes[label] for label in cub.labels), cub.split, strict=True)
    write_csv("labels.csv", [["image", "label", "split"], *rows])
    prompts = zip(names, cub.schema.prompts, strict=True)
    Path("dataset.toml").write_text(
        "".join(f'concepts."{n}".prompt = {json.dumps(p)}\n' for n, p in prompts)
    )
    row_of = {path: row for row, path in enumerate(paths)}

    def truth(image, concept):
        return "yes" if cub.concepts[row_of[image], names.index(concept)] else "no"

    with annotating(page, ".", "--cache-dir", CACHE):
        answer_until(page, lambda state: state["answers"] > 3_000, truth)
        before = saved(page)
    with annotating(page, ".", "--cache-dir", CACHE):
        assert saved(page) == before
        answer_until(page, lambda state: state["answers"] >= (100 + 10) * len(names), truth)

    benchmark.fit(".", cache_dir=CACHE).save("model")
    assert json.loads(Path("model/model.json").read_text())["concept_labels"] == 100 * len(names)
    test = cub.rows("test")
    predicted = benchmark.load_model("model").predict([paths[row] for row in test], cache_dir=CACHE)
    f1 = concept_f1(cub.concepts[test], predicted.filter(like="value:") == "yes")
    method = {"methods": "vh-cbm-plus", "backbones": PRESETS["light"]["self_supervised"]}
    runs = benchmark.run(
        datasets="cub", rounds=1, jobs=0, figures=False, costly_metrics="never", **method, **places
    )
    simulated = runs.query("budget == 100").f1_concept.mean()
    print(f"concept F1: {f1:.4f} annotated, {simulated:.4f} simulated")
    assert f1 == pytest.approx(simulated, abs=0.02)
