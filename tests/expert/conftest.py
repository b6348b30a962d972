import pytest
from expert_support import Lab


@pytest.fixture
def lab(cli):
    return Lab(cli)
