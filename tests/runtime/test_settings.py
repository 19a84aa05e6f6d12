import pytest

from kp_proto.errors import ValidationError
from kp_runtime.settings import Settings, read_settings


class Inner(Settings):
    port: int = 1
    names: tuple[str, ...] = ()


class Outer(Settings):
    inner: Inner = Inner()


@pytest.fixture
def read(tmp_path):
    (tmp_path / "a.toml").write_text("\ufeff[inner]\r\nport = 2\r\n")
    return lambda: read_settings(tmp_path / "a.toml", Outer, "KP_TEST")


def test_a_variable_overrides_the_file(read, monkeypatch):
    assert read().inner == Inner(port=2)
    monkeypatch.setenv("KP_TEST__INNER__PORT", "3")
    monkeypatch.setenv("KP_TEST__INNER__NAMES", '["a"]')
    assert read().inner == Inner(port=3, names=("a",))


@pytest.mark.parametrize("name", ["KP_TEST__INNER__PROT", "KP_TEST__INNER__PORT", "KP_TEST__INNER__PORT__X"])
def test_a_wrong_variable_is_named(read, monkeypatch, name):
    monkeypatch.setenv(name, "many")
    with pytest.raises(ValidationError, match=name):
        read()
