"""The methods that read pretrained models: saved whole, and as active as their rows say."""

from dataclasses import replace

import numpy as np
import pytest
import tiny_models
import torch

from benchmark._backbones import Runtime, locate
from benchmark._checks.planted import SCHEMA, planted
from benchmark._inputs import Models
from benchmark._plugins import METHODS
from benchmark._protocol import Protocol, fit_seeded, run_protocol
from benchmark.datasets import InputError
from benchmark.methods import RandomAcquisition, restore_state, saved_state
from benchmark.methods._acquisition.rules import UncertaintyAcquisition
from benchmark.methods.cbm import CbmBudget

PROTOCOL = Protocol(start=20, step=20, rounds=1)
SHORT = {"cbm-budget": {"size": 32, "epochs": 1}, "vlg-cbm": {"epochs": 2}}


@pytest.mark.parametrize("name", SHORT)
def test_a_network_is_restored_from_arrays(name):
    kind = METHODS.resolve(name).load()
    problem, config = planted(kind.needs), kind.Config(**SHORT[name])
    method = fit_seeded(kind(config), replace(problem.data, annotations=problem.truth))
    state, restored = saved_state(method), kind(config)
    restore_state(restored, state, SCHEMA, problem.data.classes)
    before, after = method.predict(problem.test), restored.predict(problem.test)
    assert after.concept_probabilities == pytest.approx(before.concept_probabilities, abs=1e-6)
    assert after.task_probabilities == pytest.approx(before.task_probabilities, abs=1e-6)
    if name == "cbm-budget":
        unknown = replace(state, values=state.values | {"_architecture": "no_such_net"})
        with pytest.raises(InputError, match="not in timm"):
            restore_state(kind(config), unknown, SCHEMA, problem.data.classes)


def test_mixed_precision_trains_in_bf16_and_predicts_in_fp32():
    problem = planted(CbmBudget.needs)
    data = replace(problem.data, annotations=problem.truth, precision="bf16")
    seen = set()

    def note(module, _inputs, output):
        if isinstance(module, torch.nn.Conv2d):
            seen.add((module.training, output.dtype))

    with torch.nn.modules.module.register_module_forward_hook(note):
        method = fit_seeded(CbmBudget(CbmBudget.Config(**SHORT["cbm-budget"])), data)
    assert seen == {(True, torch.bfloat16), (False, torch.float32)}
    assert {each.dtype for each in method._network.parameters()} == {torch.float32}


def test_an_active_rule_gets_its_fits_even_with_last_budget_only():
    problem = planted(CbmBudget.needs)
    config = CbmBudget.Config(**SHORT["cbm-budget"], last_budget_only=True)
    random, active = (
        list(run_protocol(lambda: CbmBudget(config), rule, problem.data, problem.truth, PROTOCOL))
        for rule in (RandomAcquisition(), UncertaintyAcquisition())
    )
    assert (len(random), len(active)) == (1, 2)
    assert random[0].labels == active[1].labels
    assert np.any(random[0].data.annotations != active[1].data.annotations)


def test_a_fit_draws_the_same_whether_or_not_its_crops_are_cached(tmp_path):
    weights = {"backbone": locate(str(tiny_models.open_clip(tmp_path / "model")))}
    models = Models(weights, Runtime(), tmp_path / "cache")
    draws = []
    for _ in ("loads the model", "reads the cache"):
        torch.manual_seed(0)
        models.embed(tiny_models.MINI.images.select(np.arange(3)))
        draws.append(torch.rand(4))
    assert torch.equal(*draws)
