import signal
import socket

import httpx
import pytest
from grpc import StatusCode

from kp_coordinator.base.home import initialise
from kp_coordinator.base.settings import CoordinatorSettings
from kp_coordinator.training import cycle_queue, models
from kp_proto.errors import KPError, ValidationError
from tests.coordinator.deployment import TOOLS
from tests.coordinator.scripted import Scripted

pytestmark = pytest.mark.slow


def keys(path):
    return {file.name: file.read_text().partition("-----END")[0] for file in path.glob("*.pem")}


def test_init_makes_a_private_home_and_never_replaces_a_key(deployment):
    assert "kp-coordinator init" in deployment.run("status").stderr
    assert deployment.json("init")["listen"] == "127.0.0.1"
    before = keys(deployment.path)

    assert deployment.run("init").returncode == 0
    assert "edit it to change host" in deployment.run("init", "--host", "other.test").stderr

    assert keys(deployment.path) == before and len(before) == 2
    assert deployment.home.settings == CoordinatorSettings()
    assert not any(path.stat().st_mode & 0o077 for path in (deployment.path, *deployment.path.iterdir()))


@pytest.mark.parametrize(
    ("choices", "address"),
    [
        ({"host": "LocalHost"}, "127.0.0.1"),
        ({"host": "127.0.0.2"}, "127.0.0.2"),
        ({"host": "::1"}, "::1"),
        ({"host": "kp.example.org"}, "0.0.0.0"),
        ({"host": "2001:db8::1"}, "::"),
        ({"host": "kp.example.org", "listen": "127.0.0.1"}, "127.0.0.1"),
    ],
)
def test_the_address_to_listen_on_follows_the_host(tmp_path, choices, address):
    assert str(initialise(tmp_path, choices).settings.listen_address) == address


@pytest.mark.parametrize(
    "choices",
    [{"host": host} for host in ("", "https://kp.test", "kp.test:443", 'a"\nb', "0.0.0.0")]
    + [{"rpc_port": 0}, {"rpc_port": 1, "fleet_port": 1}, {"listen": "everywhere"}],
)
def test_bad_choices_make_no_home(tmp_path, choices):
    with pytest.raises(ValidationError, match=next(iter(choices))):
        initialise(tmp_path / "home", choices)
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(("name", "hours"), [("", 1), ("a\nb", 1), (" a", 1), ("a", 0), ("a", float("nan"))])
def test_bad_invitations_are_refused(deployment, name, hours):
    with pytest.raises(ValidationError):
        deployment.init().invite(name, hours)


def test_models_come_from_a_skill_file(deployment):
    deployment.init().add_model("support")
    home, skill = deployment.home, deployment.folder / "SKILL.md"

    assert deployment.json("models", "list") == [
        {"name": "support", "tools": list(TOOLS), "version": None, "published_at": None}
    ]
    for content in (b"no front matter", b"---\nname: a\ndescription: b\n---\n", b"\xff\xfe"):
        skill.write_bytes(content)
        with pytest.raises(ValidationError, match=r"SKILL\.md: "):
            models.add(home.database, skill, home.settings.encoder)
    with pytest.raises(KPError, match="no model is named other"):
        cycle_queue.submit(home.database, "other", None)


@pytest.mark.parametrize("setting", ["rpc_port", "fleet_port"])
def test_a_taken_port_is_a_clear_error(deployment, setting):
    port = getattr(deployment.init().home.settings, setting)
    deployment.add_model("a")

    with socket.create_server(("127.0.0.1", port), reuse_port=True):
        result = deployment.run("run" if setting == "rpc_port" else "train")

    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert f"{port}: Address already in use" in result.stderr and setting in result.stderr
    assert not cycle_queue.is_busy(deployment.home.database)


def test_a_changed_host_is_certified_at_start_and_a_signal_releases_parked_calls(deployment, background):
    settings = deployment.init().path / "coordinator.toml"
    settings.write_text(settings.read_text().replace('"localhost"', '"127.0.0.1"'))
    member = Scripted(deployment.start().invite("org")).enrol().activate()
    parked_sync = member.sync(member.sync().result().revision)
    parked_pull = background(member.pull)
    assert "already running" in deployment.run("run").stderr

    deployment.daemon.send_signal(signal.SIGINT)

    assert deployment.daemon.wait(15) == 0
    assert member.invitation.host == "127.0.0.1"
    assert parked_sync.code() == StatusCode.UNAVAILABLE
    with pytest.raises(httpx.HTTPStatusError, match="503"):
        parked_pull.result()
    assert deployment.home.online() is None and "Traceback" not in deployment.log()
