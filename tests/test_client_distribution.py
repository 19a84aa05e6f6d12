"""kp-node-client, built as a user's pip would build it, and used with nothing else of the node."""

import re
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from hatchling import build

from tests.builders import chat_log, install, store
from tests.node.api.running import RunningNode

ROOT = Path(__file__).parents[1]
AGENT = """
import site, sys
for folder in sys.argv[1:]:
    site.addsitedir(folder)
import kp_node.client

client = kp_node.client.Client(timeout=60)
with client.capture("support") as run:
    run.user("I want a refund")
print(kp_node.client.__file__, client.flush(60), "lookup" in client.advise("support")["shortlist"])
"""


def project_of(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A site-packages with the wheel, built from its source archive, and only what it requires."""
    monkeypatch.chdir(ROOT / "client")
    with tarfile.open(tmp_path / build.build_sdist(str(tmp_path))) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    monkeypatch.chdir(next((tmp_path / "source").iterdir()))
    with zipfile.ZipFile(tmp_path / build.build_wheel(str(tmp_path))) as wheel:
        wheel.extractall(site := tmp_path / "site")
    required = project_of(ROOT / "client")["dependencies"]
    for requirement in required:
        installed = distribution(re.match(r"[\w.-]+", requirement)[0])
        required += [each for each in installed.requires or () if ";" not in each or "typing" in each]
        for name in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(Path(sysconfig.get_path("purelib"), name))
    return site


def test_the_two_distributions_have_one_version_and_no_file_in_common(site):
    assert project_of(ROOT / "client")["version"] == project_of(ROOT)["version"]
    assert {path.name for path in site.glob("kp_*") if "dist-info" not in path.name} == {
        "kp_node_client",
        "kp_node_client.pth",
    }


@pytest.mark.slow
def test_an_agent_needs_nothing_else_and_prefers_a_whole_node(site, home, tmp_path):
    install(home)
    store(home, *(chat_log(number) for number in range(10)), skill="support")
    with RunningNode(home) as node:
        variables = {
            "KP_NODE_URL": node.url,
            "KP_API_KEY": node.key(),
            "KP_SPOOL_DIR": str(tmp_path / "spool"),
        }

        def run_agent():
            command = [sys.executable, "-I", "-S", "-c", AGENT, site]
            done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
            assert done.stderr == ""
            return done.stdout.split()

        assert run_agent() == [f"{site}/kp_node_client/kp_node/client/__init__.py", "True", "True"]
        (site / "kp_node").symlink_to(ROOT / "node" / "kp_node")
        (site / "kp_proto").symlink_to(ROOT / "proto" / "kp_proto")
        assert run_agent() == [f"{site}/kp_node/client/__init__.py", "True", "True"]
        assert node.client().get("/v1/export/alice").json()["data"]["total_contributions"] == 2
