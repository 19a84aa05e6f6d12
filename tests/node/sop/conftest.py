import pytest

from tests.node.sop.models import DOCUMENT, Mock


@pytest.fixture
def new_mock(monkeypatch):
    for variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(variable, raising=False)
    mocks = []

    def make(provider="openai"):
        mocks.append(Mock(provider))
        return mocks[-1]

    yield make
    for mock in mocks:
        mock.close()


@pytest.fixture
def refunds(tmp_path):
    (tmp_path / "refunds.md").write_text(DOCUMENT)
    return tmp_path / "refunds.md"
