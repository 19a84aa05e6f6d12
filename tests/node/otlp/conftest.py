import pytest

from tests.builders import install
from tests.node.otlp.sending import configure


@pytest.fixture
def home(home):
    """A node that assembles a trace as soon as its root is in."""
    configure(home)
    install(home)
    return home
