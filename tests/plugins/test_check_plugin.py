"""`check-plugin` passes the examples, and each of its checks fails on the fault that it is for."""

from pathlib import Path

import pytest
from support import KNN, OTHERS, ROOT

MLP = ROOT / "docs/examples/mlp_head.py"
UNSEEDED = "np.random.default_rng()"
PROBABILITIES = "concept_probabilities=votes"
PREDICT = "    def predict("
KNOWN = "truth = self.schema.activations(known)"
ACCURACY = "return 1 - np.nanmean(np.abs(test.decisions - test.truth), axis=0)"
THUMBNAILS = "for image in images])"


def adding(field):
    return KNN, PROBABILITIES, f"{PROBABILITIES}, {field}"


def defining(signature, result):
    return KNN, PREDICT, f"    def {signature}: return {result}\n{PREDICT}"


FAULTS = [
    ("shapes and", KNN, PROBABILITIES, f"{PROBABILITIES}[:, 1:]"),
    ("shapes and", KNN, PROBABILITIES, f"{PROBABILITIES} * 3"),
    ("same seed", KNN, "mean(axis=0)", f"mean(axis=0) + {UNSEEDED}.random()"),
    ("same seed", *adding(f"concept_decisions={UNSEEDED}.random(votes.shape) < votes")),
    ("unseen categories", KNN, "return (weights", "return 1 / (self.truth == 1).any(0) * (weights"),
    ("partly annotated", KNN, "(self.truth == 1)", "self.truth"),
    ("no dependence", KNN, "- self.centre", "- inputs.embeddings.mean(0)"),
    ("no dependence", *adding("concept_decisions=votes > votes.mean(0)")),
    ("inputs left", KNN, "self.centre =", "data.val.embeddings[:] *= 2; self.centre ="),
    ("one value of each", *adding("concept_decisions=votes >= 0")),
    ("one value of each", *adding("concept_decisions=votes > 2")),
    ("concept vectors", *adding("concept_vectors=np.ones((*votes.shape, 2))")),
    ("concept vectors", *adding("concept_vectors=votes")),
    ("the linear head", KNN, "probabilities(votes)", "probabilities(votes**2)"),
    (
        "correcting nothing",
        MLP,
        "=self.intervene(inputs, nothing)",
        "=self.intervene(inputs, nothing + 1)",
    ),
    ("corrections reach", MLP, "np.isnan(truth), predicted", "True, predicted"),
    ("corrections reach", MLP, KNOWN, f"{KNOWN}[::-1]"),
    ("corrections reach", MLP, KNOWN, f"{KNOWN}; self.bias -= 0.1 * (known >= 0).any()"),
    ("saved and restored", MLP, "self.network.load_state_dict(layers)", "pass"),
    ("saved and restored", MLP, "values.numpy() for", "values for"),
    ("saved and restored", MLP, "self.bias})", "self.bias}, {'seen': {1}})"),
    ("uncertainty", *defining("uncertainty(self, inputs, schema)", "self.votes(inputs)")),
    (
        "posterior samples",
        *defining("posterior_samples(self, x, n, seed)", f"{UNSEEDED}.random((n, len(x), 5))"),
    ),
    ("heat maps", *defining("heat_maps(self, inputs)", "np.ones((len(inputs), 4, 4))")),
    ("new questions", OTHERS, "[: current.images]", "[:0]"),
    ("new questions", OTHERS, "[: current.images]", "[: current.images + 1]"),
    (
        "same seed",
        OTHERS,
        "np.argsort(",
        f"{UNSEEDED}.permutation(len(uncertainty)) + 0 * np.argsort(",
    ),
    ("shapes", OTHERS, THUMBNAILS, f"{THUMBNAILS} * np.nan"),
    ("different pictures", OTHERS, THUMBNAILS, f"{THUMBNAILS} * 0"),
    ("no dependence on the batch", OTHERS, THUMBNAILS, f"{THUMBNAILS} * len(images)"),
    ("loads the same", OTHERS, "RandomState(0)", "RandomState()"),
    ("gives numbers", OTHERS, "axis=0)\n", "axis=1)\n"),
    ("gives numbers", OTHERS, "compute=accuracy", "compute=lambda test: 1 / 0, needs=('head',)"),
    ("unknown test labels", OTHERS, "np.nanmean", "np.mean"),
    ("same input", OTHERS, ACCURACY, f"return {UNSEEDED}.random()"),
    ("same input", OTHERS, ACCURACY, "test.scores[:] = 0; return 1"),
    ("declares what", OTHERS, ACCURACY, "return test.head.weight.sum()"),
    ("declares what", OTHERS, "compute=accuracy", "compute=accuracy, needs=('heads',)"),
]
CHECKED_ALONE = {
    "new questions": "uncertain-images",
    "same seed": "uncertain-images",
    "shapes": "thumbnail",
    "different pictures": "thumbnail",
    "no dependence on the batch": "thumbnail",
    "loads the same": "quadrants",
}


@pytest.mark.parametrize(
    ("example", "passed", "lacked"), [(KNN, 12, 4), (MLP, 11, 5), (OTHERS, 10, 1)]
)
def test_the_examples_pass_and_what_they_lack_is_no_pass(cli, example, passed, lacked):
    code, printed = cli("check-plugin", example)
    assert (code, printed.count("ok   "), printed.count("not offered")) == (0, passed, lacked)


@pytest.mark.parametrize(("check", "example", "old", "new"), FAULTS, ids=[f[0] for f in FAULTS])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_planted_fault_is_named_with_its_fix(cli, check, example, old, new):
    source = example.read_text().replace("steps: int = 200", "steps: int = 10")
    assert old in source
    Path("mine.py").write_text(source.replace(old, new))
    part = f":{CHECKED_ALONE.get(check, 'concept_accuracy')}" if example == OTHERS else ""
    code, printed = cli("check-plugin", f"mine.py{part}")
    (line,) = (line for line in printed.splitlines() if line.partition(": ")[2].startswith(check))
    assert code == 1
    assert line.startswith("FAIL")
    assert "Fix: " in line
