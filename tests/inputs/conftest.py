from functools import cache

import pytest
import tiny_models
import torch


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a tiny model by its name in `tiny_models`, built once. Leave it unchanged."""

    @cache
    def folder(kind):
        torch.manual_seed(0)
        return getattr(tiny_models, kind)(tmp_path_factory.mktemp("models") / kind)

    return folder
