import pytest

from tests.builders import chat_log, install, store


@pytest.fixture
def new_member(new_home):
    """Makes nodes with a federated skill and some traces."""

    def make(traces=5, **settings):
        home = new_home()
        install(home, **settings)
        store(home, *(chat_log(f"run-{number}") for number in range(traces)), skill="support")
        return home

    return make
