import pytest

from tests.builders import install
from tests.node.api.running import RunningNode


@pytest.fixture
def running(home):
    """A daemon of the test's own, with the federated skill `support`."""
    install(home)
    with RunningNode(home) as node:
        yield node


@pytest.fixture(scope="module")
def shared_node(new_home):
    """The same for a whole module, whose tests keep to their own ids, agents and skills."""
    home = new_home()
    install(home)
    with RunningNode(home) as node:
        yield node
