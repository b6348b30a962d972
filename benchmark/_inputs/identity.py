"""What determines a pretrained model's outputs: the one place that says so.

A cached row is found by `cache_key`, which names the model and how it runs, and then by the content
of the picture or text. A cell's identity takes the same `Weights.revision` and precision.
"""

import logging
import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from benchmark._backbones import Weights, is_grounding_dino, locate, named_openai, probe_pictures
from benchmark._common import Array, InputError, digest, one_line
from benchmark._plugins import ENCODERS, code_hash
from benchmark.datasets import Images

if TYPE_CHECKING:
    from benchmark._backbones import Runtime
    from benchmark.methods import Encoder

# Raise it with any change to what a model is shown or returns.
FEATURES_VERSION = 1
# The same for one kind of output alone.
_KIND_VERSIONS = {"tokens": 3, "detections": 2}
_PROBES, _PROJECTIONS, _DIGITS = 4, 3, 4
_PROBE_TEXTS = ("a red bird", "a smooth round shape")
_SAME_FINGERPRINT = 2e-3
_log = logging.getLogger("benchmark")


def role_flag(role: str) -> str:
    return f"--{role.replace('_', '-')}"


def precision_of(role: str, weights: Weights, wanted: str) -> str:
    """The precision that the model of a role runs in when a run asks for `wanted`."""
    if wanted == "int8" and (role in ("cnn", "detector") or weights.library == "plugin"):
        return "fp32"  # Only the libraries' image towers are quantised.
    # VLG-CBM's threshold is for fp32 scores. A dry run knows no revision, and looks nothing up.
    if role == "detector" and weights.revision and is_grounding_dino(weights):
        return "fp32"
    return wanted


def cache_key(kind: str, weights: Weights, precision: str, *settings: object) -> str:
    """For "images", "tokens", "boxes", "texts", "detections" or int8's "export".

    The device and the batch size change nothing but rounding, and are left out.
    """
    model = weights.library, weights.architecture, weights.revision
    # Present only when they apply, so that a new one leaves the other rows' keys as they are.
    further = {
        "version": _KIND_VERSIONS.get(kind),
        "image size": weights.image_size,
        "whole picture": kind in ("images", "tokens", "export") and weights.is_squashed,
        "whole tokens": kind == "tokens" and weights.whole_tokens,
        "quick gelu": named_openai(weights),
    }
    applying = [(name, value) for name, value in further.items() if value]
    return digest(FEATURES_VERSION, model, precision, (*settings, *applying))


def load_plugin(weights: Weights, runtime: "Runtime") -> "Encoder":
    """Built from a fixed seed, so that every process has the same randomly initialised parts."""
    import torch

    encoder_class = ENCODERS.resolve(weights.source).load()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        encoder: Encoder = encoder_class(runtime)
    return encoder


def _summary(outputs: Array) -> list[float]:
    """The length and a few fixed projections, rounded coarsely enough to hide rounding errors."""
    values = np.nan_to_num(outputs).ravel().astype(np.float64)
    length = float(np.linalg.norm(values))
    projections = np.random.RandomState(0).randn(_PROJECTIONS, len(values)) @ values
    decimals = _DIGITS - 1 - math.floor(math.log10(length or 1))
    return [round(float(value), decimals) + 0.0 for value in (length, *projections)]


def _fingerprint(weights: Weights, pictures: list[Image.Image]) -> tuple[float, ...]:
    """Summaries of a plugin's embeddings, patch tokens and text embeddings, if it has them."""
    import torch

    from benchmark._backbones import Runtime, as_array

    summaries: list[float] = []
    try:
        encoder = load_plugin(weights, Runtime("cpu", "fp32"))
        with torch.inference_mode():
            for outputs in encoder.encode_with_tokens(encoder.prepare(pictures)):
                summaries += [] if outputs is None else _summary(as_array(outputs))
            summaries += _summary(as_array(encoder.encode_texts(_PROBE_TEXTS)))
    except (Exception, SystemExit) as error:
        # It may take only its own kind of picture, or no text. A real fault shows when it runs.
        _log.debug("%s: the fingerprint ends early: %s", weights.name, one_line(error))
    return tuple(summaries)


def locate_model(name: str, images: Images | None = None, crop: bool = False) -> Weights:
    """An encoder plugin, or else a model of one of the libraries.

    A plugin may read its weights from anywhere, so its revision also covers what it makes of four
    fixed pictures, or of the first of `images` if it refuses those.
    """
    if not ENCODERS.knows(name):
        found = locate(name)
        return replace(found, crop=True) if crop else found
    entry = ENCODERS.resolve(name)
    source = name if name in ENCODERS.entries else f"{entry.source}:{entry.attribute}"
    weights = Weights(entry.name, "plugin", source, code_hash(entry), entry.attribute)
    fingerprint = answers = _fingerprint(weights, probe_pictures(_PROBES))
    if not fingerprint and images is not None:
        own = [images.open(row) for row in range(min(_PROBES, len(images)))]
        answers = _fingerprint(weights, own)
    revision = digest(answers, weights.revision)[:8] + weights.revision
    return replace(weights, revision=revision, fingerprint=fingerprint)


def _answers_alike(saved: Weights) -> bool:
    """Within a margin, because the model may have been saved on another machine."""
    now = _fingerprint(saved, probe_pictures(_PROBES))
    if len(now) != len(saved.fingerprint):
        return False
    before, after = np.reshape([saved.fingerprint, now], (2, -1, 1 + _PROJECTIONS))
    lengths = before[:, :1]
    return bool((np.abs(after - before) <= _SAME_FINGERPRINT * lengths).all())


def _locate_like(saved: Weights, source: str) -> Weights:
    is_file = saved.architecture and not source.startswith(f"{saved.library}:")
    return locate(f"{saved.library}:{saved.architecture}:{source}" if is_file else source)


def moved(saved: Weights, named: str) -> Weights:
    """A local model at the place that the user names, if that holds the same weights."""
    found = _locate_like(saved, named)
    if found.revision != saved.revision or named_openai(found) != named_openai(saved):
        raise InputError(f"model {named}: is not the {saved.name} of the fit; name a copy of that")
    return replace(saved, source=found.source)


def check_unchanged(saved: Weights, flag: str) -> None:
    """Refuse a local model or a plugin that is no longer the one that `saved` describes."""
    if saved.library == "plugin":
        is_same = not saved.fingerprint or _answers_alike(saved)
    elif saved.is_local and not Path(saved.source).exists():
        raise InputError(f"model {saved.source}: is not there; name your copy of it with {flag}")
    else:  # A hub's model is loaded by its revision.
        is_same = not saved.is_local or _locate_like(saved, saved.source).revision == saved.revision
    if not is_same:
        raise InputError(f"model {saved.name}: has changed since the fit; fit again")
