import baselines
import numpy as np
import pytest
import torch
from generated import dataset, matmul_rate, noisy_scores, seconds
from PIL import Image
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from benchmark import metrics
from benchmark._inputs.presets import PRESETS
from benchmark.datasets import ImageFiles
from benchmark.methods._heads.sparse import ElasticNet
from benchmark.methods._models.encoders import encode_batches, load_encoder
from benchmark.methods._models.runtime import choose_runtime
from benchmark.methods._models.weights import locate
from benchmark.methods._parts.numerics import tensor
from benchmark.methods._parts.probe import Probes
from benchmark.methods._parts.scaling import Standardiser


@pytest.mark.parametrize(("name", "rows"), [("cub", 5_794), ("shapes3d", 30_000)])
def test_dci(against, name, rows):
    truth, scores = noisy_scores(name, rows)
    took, theirs = baselines.forest_dci(name, rows)
    ours = against(
        lambda: metrics.disentanglement(truth, scores),
        took,
        note=lambda d: f"{d:.3f} against {theirs:.3f}",
    )
    assert ours == pytest.approx(theirs, abs=0.02)


def test_metrics(against):
    truth, scores = noisy_scores("cub", 30_000)
    truth, probabilities = truth.astype(np.int64), expit(4 * scores - 2)
    decisions = (probabilities > 0.5).astype(np.int64)
    took, theirs = seconds(lambda: baselines.metric_loop(truth, decisions, probabilities))
    others = metrics.concept_roc_auc, metrics.ecce_r, metrics.ecce_mad, metrics.ece1, metrics.ece2

    def ours():
        return [metrics.concept_f1(truth, decisions), *(f(truth, probabilities) for f in others)]

    assert against(ours, took) == pytest.approx(theirs, abs=1e-9)


@pytest.mark.parametrize("rows", [340, 4_796])
def test_probes(against, rows):
    data, strength = dataset("cub"), 30.0
    inputs, values = (
        Standardiser.fit(data.embeddings).to_sphere(data.embeddings[:rows]),
        data.concepts[:rows],
    )
    varied = np.flatnonzero(values.any(axis=0))
    took, fits = seconds(
        lambda: [LogisticRegression(C=strength).fit(inputs, values[:, n]) for n in varied]
    )

    def objective(weight, bias):
        signed = (inputs @ weight + bias) * (1 - 2 * values[:, varied])
        return (np.logaddexp(0, signed).sum() + np.square(weight).sum() / (2 * strength)) / len(
            varied
        )

    theirs = objective(
        np.concatenate([f.coef_ for f in fits]).T, np.concatenate([f.intercept_ for f in fits])
    )

    def ours():
        weight, bias = Probes(inputs, values, data.schema, "cpu").fit(strength)
        return weight[:, varied], bias[varied]

    fitted = against(
        ours, took, note=lambda fit: f"objective {objective(*fit):.2f} against {theirs:.2f}"
    )
    assert objective(*fitted) <= theirs * 1.001


def test_sparse_head(against):
    """glm-saga would take half an hour over its 2,000 epochs, so it stops at 100."""
    torch.manual_seed(0)
    _, scores = noisy_scores("cub", 4_796, noise=0.5)
    standard, labels, l1 = (
        tensor(Standardiser.fit(scores)(scores)),
        tensor(dataset("cub").labels[:4_796]),
        0.0007,
    )
    problem = ElasticNet(standard, labels, 200)
    took, weights = seconds(lambda: problem.glm_saga(l1, epochs=100))
    theirs = problem.objective(weights, l1)

    def ours():
        return problem.objective(
            ElasticNet(standard, labels, 200).fista(l1, problem.start(), 2_000), l1
        )

    assert against(ours, took, note=lambda o: f"objective {o:.4f} against {theirs:.4f}") <= theirs


@pytest.mark.parametrize(("role", "count"), [("self_supervised", 64), ("image_text", 24)])
def test_encoding(against, tmp_path, role, count):
    from torch.utils.flop_counter import FlopCounterMode
    from transformers import AutoImageProcessor, AutoModel

    name, random = PRESETS["light"][role], np.random.default_rng(0)
    files = ImageFiles([tmp_path / f"{n}.jpg" for n in range(count)])
    for path in files.paths:
        Image.fromarray(random.integers(256, size=(94, 125, 3), dtype=np.uint8)).resize(
            (500, 375)
        ).save(path)
    model, processor = AutoModel.from_pretrained(name), AutoImageProcessor.from_pretrained(name)
    model = getattr(model, "vision_model", model).eval()

    @torch.no_grad()
    def plain(paths=files.paths):
        return [
            model(**processor(images=Image.open(p), return_tensors="pt")).pooler_output
            for p in paths
        ]

    with FlopCounterMode(display=False) as counter:
        plain(files.paths[:1])
    took, theirs = seconds(plain)
    encoder = load_encoder(locate(name), choose_runtime("cpu"))
    batch = encoder.prepare([files.open(row) for row in range(8)])

    def ours():
        return np.concatenate(list(encode_batches(encoder, files)))

    @torch.inference_mode()
    def bare():
        return [encoder.encode_images(batch) for _ in range(count // 8)]

    def note(_):
        # In turns, so that a slow spell of the machine falls on both.
        whole, model = np.min([[seconds(f)[0] for f in (ours, bare)] for _ in range(4)], axis=0)
        peak = matmul_rate(encoder.runtime.dtype)
        share = count * counter.get_total_flops() / whole / peak
        shares = f"{model / whole:.0%} of the bare model, {share:.0%} of {peak / 1e9:.0f} GFLOP/s"
        return f"{encoder.runtime.precision}, {count / whole:.1f} a second, {shares}"

    embeddings = against(ours, took, 2, note)
    assert torch.cosine_similarity(torch.tensor(embeddings), torch.cat(theirs)).min() > 0.99
