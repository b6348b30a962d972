"""The original Grounding DINO code on a random checkpoint. Run with `tox -e groundingdino`."""

from pathlib import Path

import pytest
import tiny_models
import torch
import transformers
from PIL import Image

from benchmark._backbones.detectors import load_detector
from benchmark._backbones.runtime import Runtime
from benchmark._backbones.weights import locate
from benchmark.datasets import InputError

pytestmark = pytest.mark.groundingdino


def test_a_pth_checkpoint_answers_for_every_prompt(tmp_path):
    package = pytest.importorskip("groundingdino")
    from groundingdino.models import build_model
    from groundingdino.util.slconfig import SLConfig

    bert = tmp_path / "bert"
    tiny_models.tokenizer(bert)
    sizes = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    transformers.BertModel(transformers.BertConfig(vocab_size=1_100, **sizes)).save_pretrained(bert)
    transformers.BertTokenizerFast.from_pretrained(
        bert, model_input_names=["input_ids", "token_type_ids", "attention_mask"]
    ).save_pretrained(bert)
    official = Path(package.__path__[0], "config/GroundingDINO_SwinT_OGC.py").read_text()
    smaller = (
        f"enc_layers = 1\ndec_layers = 1\nnum_queries = 5\ntext_encoder_type = {str(bert)!r}\n"
    )
    Path("config.py").write_text(official + smaller)
    state = build_model(SLConfig.fromfile("config.py")).state_dict()
    torch.save({"model": {f"module.{key}": value for key, value in state.items()}}, "weights.pth")

    detector = load_detector(locate("groundingdino:config.py:weights.pth"), Runtime(), 96)
    torch.testing.assert_close(detector._model.state_dict(), state)
    pixels = detector.prepare([Image.new("RGB", (40, 30), "red")] * 2)
    found, twin = detector.detect(pixels, "bird", ("black wing", "black wing tip", "red") * 38)
    assert found == pytest.approx(twin, abs=1e-4)
    assert found.shape == (114, 5)
    assert (found[:, 0] > 0).all()
    assert len(set(found[:3, 0])) == 3

    torch.save({"model": state, "code": InputError("not a tensor")}, "weights.pth")
    with pytest.raises(InputError, match="cannot be loaded"):
        load_detector(locate("groundingdino:config.py:weights.pth"), Runtime(), 96)
