from dataclasses import dataclass

import pytest
import torch

from benchmark.methods import cbm


@pytest.fixture(autouse=True)
def _one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def short_fine_tuning(monkeypatch):
    @dataclass(frozen=True)
    class Short(cbm.CbmBudget.Config):
        size: int = 32
        epochs: int = 12

    monkeypatch.setattr(cbm.CbmBudget, "Config", Short)
