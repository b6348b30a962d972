"""Each thing that determines an embedding is changed in turn."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import torch
from PIL import Image
from support import plugin, results
from tiny_models import MINI

from benchmark._backbones import Runtime, Weights
from benchmark._inputs import Features, check_unchanged, identity, locate_model
from benchmark.datasets import ImageFiles, InputError

PROJECTION = """
from pathlib import Path
import numpy as np
from benchmark.methods import Encoder

class Projection(Encoder):
    name = "projection"

    def _weights(self, name):
        return np.load(Path(__file__).with_name(f"{name}.npy"))

    def encode_images(self, images):
        small = np.stack([np.asarray(image.resize((4, 4))).ravel() / 255 for image in images])
        return small @ self._weights("weights")

    def encode_with_tokens(self, images):
        embeddings = self.encode_images(images)
        return embeddings, (embeddings @ self._weights("tokens"))[:, None, None]

    def encode_texts(self, texts):
        return self._weights("words")[[len(text) % 48 for text in texts]]
"""


@pytest.fixture
def projection():
    for name in ("weights", "tokens", "words"):
        np.save(f"{name}.npy", np.random.RandomState(0).randn(48, 48))
    Path("projection.py").write_text(PROJECTION)
    return "projection.py"


def computed(name, images=None, runtime=None):
    features = Features(locate_model(name), runtime or Runtime(), Path("cache"))
    return features.of_images(images or MINI.images.select([0, 1]))[1]


def test_a_picture_is_known_by_its_content(projection):
    for name, colour in (("a.png", "red"), ("b.png", "blue")):
        Image.new("RGB", (8, 8), colour).save(name)
    assert computed(projection, ImageFiles([Path("a.png"), Path("b.png")])) == 2
    Path("b.png").rename("renamed.png")
    Image.new("RGB", (8, 8), "green").save("a.png")
    assert computed(projection, ImageFiles([Path("a.png"), Path("renamed.png")])) == 1
    features = Features(locate_model(projection), Runtime(), Path("cache"))
    assert [features.of_texts(texts)[1] for texts in (["red", "wall"], ["blue", "wall"])] == [2, 1]


def test_each_change_to_a_local_model_encodes_again(tiny, monkeypatch):
    folder = str(shutil.copytree(tiny("dinov3"), "model"))
    saved = locate_model(folder)
    assert [computed(folder), computed(folder, runtime=Runtime(batch_size=1))] == [2, 0]
    assert computed(tiny("dinov3")) == 0, "the same files elsewhere"
    assert computed(folder, runtime=Runtime("cpu", "bf16")) == 2
    assert computed(f"{folder}@48") == 2
    check_unchanged(saved, "--backbone")

    processor = Path(folder, "preprocessor_config.json")
    processor.write_text(processor.read_text().replace("0.5", "0.4"))
    assert computed(folder) == 2
    torch.manual_seed(1)  # `tiny` builds from seed 0.
    other = tiny_models.dinov3(Path("other"))
    shutil.copy(Path(other, "model.safetensors"), folder)
    assert computed(folder) == 2
    with pytest.raises(InputError, match="has changed since the fit"):
        check_unchanged(saved, "--backbone")
    monkeypatch.setattr(identity, "FEATURES_VERSION", identity.FEATURES_VERSION + 1)
    assert computed(folder) == 2


def test_cached_rows_of_a_cropping_model_keep_their_key():
    weights = Weights(
        "facebook/dinov2-small", "transformers", "facebook/dinov2-small", "abc", crop=True
    )
    assert identity.cache_key("images", weights, "fp32") == "0618626fa214baf2ee001d7884714efc"


@pytest.mark.parametrize("file", ["weights.npy", "tokens.npy", "words.npy", "projection.py"])
def test_each_file_that_a_plugin_reads_is_part_of_it(file, projection):
    saved = locate_model(projection)
    assert [computed(projection), computed(projection)] == [2, 0]
    check_unchanged(saved, "--backbone")
    if file.endswith(".py"):
        Path(file).write_text(PROJECTION + "# Edited.\n")
    else:
        np.save(file, np.load(file)[::-1])
    assert computed(projection) == 2
    if file.endswith(".npy"):  # An edited Python file is refused before it is run.
        with pytest.raises(InputError, match="has changed since the fit"):
            check_unchanged(saved, "--backbone")


def test_a_plugin_that_takes_only_its_own_pictures_is_probed_with_those(projection):
    fussy = "        assert images[0].size == (8, 8)\n        small ="
    Path(projection).write_text(PROJECTION.replace("        small =", fussy))
    Image.new("RGB", (8, 8), "red").save("a.png")
    own = ImageFiles([Path("a.png")])
    before = locate_model(projection, own)
    check_unchanged(before, "--backbone")
    np.save("weights.npy", np.zeros((48, 48)))
    assert locate_model(projection, own).revision != before.revision


@pytest.mark.parametrize("recheck", [True, False])
def test_a_few_pictures_vouch_for_the_cache(recheck, projection, caplog):
    """For a change that the key cannot see, such as a library's new preprocessing."""
    features = Features(locate_model(projection), Runtime(), Path("cache"))
    first = MINI.images.select(np.arange(8))
    before, _ = features.of_images(first)
    assert features.encode(first, recheck=True) == 0
    assert not caplog.text
    np.save("weights.npy", -np.load("weights.npy"))
    images = first if recheck else MINI.images
    assert features.encode(images, recheck=recheck) == len(images)
    assert features.of_images(first)[0] == pytest.approx(-before)
    assert "no longer gives its cached embeddings" in caplog.text


def test_zeroed_weights_lose_their_score(run, projection):
    def auc(out):
        small = "--dataset=shapes-mini", "--method=lp-budget", "--max-images=150", "--rounds=0"
        code, printed = run(*small, "--backbone", projection, "--out", out)
        assert code == 0, printed
        return results(out).query("method == 'lp-budget'").roc_auc_concept.item()

    assert auc("sound") > 0.6
    np.save("weights.npy", np.zeros((48, 48)))
    assert auc("zeroed") == pytest.approx(0.5, abs=0.02)


def test_a_method_on_pixels_can_embed_them(run, projection):
    body = """
from benchmark.methods import Need
needs = {Need.PIXELS, Need.IMAGE_TEXT_MODEL}
def fit(self, data):
    assert data.models.embed(data.train.pixels.select(np.arange(3))).shape == (3, 48)
    super().fit(data)
"""
    models = "--image-text", projection
    small = "--dataset=shapes-mini", "--max-images=60", "--rounds=0"
    code, printed = run(*small, *models, "--method", plugin("embedder", body))
    assert code == 0, printed
    assert "embedder" in set(results().method), printed
