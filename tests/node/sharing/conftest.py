from types import SimpleNamespace

import pytest

from kp_node.boundary.gate import Gate
from tests.builders import install


@pytest.fixture
def door(home):
    """As much of a connection as it takes to admit a message."""
    return SimpleNamespace(gate=Gate(home, "coordinator:1"))


@pytest.fixture
def sharing(home):
    install(home, level="aggregated", visibility="network")
    return home
