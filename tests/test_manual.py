"""Follows the manual as a reader would, and compares what each command prints with what the page shows.

The commands are those in `console` blocks. A block with a title is a file that the reader saves.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from kp_node.demo.generated import generate
from kp_node.demo.processes import free_ports
from tests.programs import wait_until

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
ALONE = ("getting-started", "formats", "agents", "api")
AS_A_MEMBER = ("consortium", "sharing", "procedures", "privacy", "audit", "operating")
MEMBERS = {"acme": "org-01", "globex": "org-02", "initech": "org-00"}
ROSTER = r"\w{5}(?:-\w{5}){7}"
# An adapter offers every tool while a busy node is slow, and the witness cosigns in the background.
MAY_NEED_TIME = ("python agent.py", "kp-node audit log")
NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
}


def blocks_of(page):
    """The language, title and text of each."""
    text = (ROOT / "docs" / f"{page}.md").read_text()
    return re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', text, re.DOTALL | re.MULTILINE)


def pattern_of(shown):
    """Numbers and spacing may differ from run to run, and `…` stands for any text."""
    parts = (re.escape(_without_figures(part)) for part in shown.split("…"))
    return re.compile(".*?".join(parts))


def _without_figures(text):
    return re.sub(r"\s+", "", re.sub(rf"{ROSTER}|\d+(?:[.,]\d+)*(?:e-\d+)?", "0", text))


@dataclass
class Machine:
    folder: Path
    daemons: ExitStack
    variables: dict[str, str] = field(default_factory=dict)
    fill_in: dict[str, str] = field(default_factory=dict)
    """What to type in place of a placeholder, or of an address in the manual."""

    def options(self):
        ours = {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "KP_NODE_HOME": str(self.folder / ".kp-node"),
            "KP_COORDINATOR_HOME": str(self.folder / ".kp-coordinator"),
            "KP_SPOOL_DIR": str(self.folder / "spool"),
            "no_proxy": "127.0.0.1",
        }
        return {"cwd": self.folder, "env": os.environ | NO_TELEMETRY | ours | self.variables, "text": True}

    def run(self, command):
        for placeholder, value in self.fill_in.items():
            command = re.sub(rf"(?<= ){re.escape(placeholder)}\b", value, command)
        if command.endswith(" &"):
            return self.start(command.split()[0])
        exported = re.match(r"export (\w+)=", command)
        script = f'{command} && echo "${exported[1]}"' if exported else command
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        done = subprocess.run(["bash", "-c", script], timeout=240, **output, **self.options())
        assert done.returncode == 0 or "1 rejected" in done.stdout, f"{command}\n{done.stdout}"
        if exported:
            self.variables[exported[1]] = done.stdout.split()[-1]
        elif ids := re.findall(r"kp:sop:[\w-]+|\b[0-9a-f]{64}\b", done.stdout):
            self.fill_in["ID"] = ids[0]
        return done.stdout

    def status(self, program):
        return json.loads(subprocess.check_output([program, "status", "--json"], **self.options()))

    def start(self, program):
        ports = ["--port", "0", "--grpc-port", "0"] if program == "kp-node" else []
        daemon = self.daemons.enter_context(subprocess.Popen([program, "run", *ports], **self.options()))
        self.daemons.callback(daemon.kill)
        if program == "kp-node":
            url = wait_until(lambda: self.status(program)["api"])["url"]
            self.variables["KP_NODE_URL"] = self.fill_in["http://127.0.0.1:4318"] = url
        else:
            wait_until(lambda: self.status(program)["running"])
        return ""


@pytest.fixture
def machine(tmp_path):
    """Makes a machine with a clone's samples, and the logs and tools of one of the demo's organisations."""
    samples = tmp_path / "samples"
    generate(samples)

    def machine(name, org="org-01"):
        folder = tmp_path / name
        shutil.copytree(ROOT / "configs", folder / "configs")
        shutil.copy(samples / f"customer-support-{org}.jsonl", folder / "logs.jsonl")
        shutil.copy(samples / f"order-fulfilment-{org}.jsonl", folder / "orders.jsonl")
        shutil.copy(samples / f"tools-{org}.json", folder / "tools.json")
        return Machine(folder, daemons)

    with ExitStack() as daemons:
        yield machine


def follow(page, reader, run):
    """Returns each command whose output is not what the page shows, with that output."""
    wrong = []
    for language, title, text in blocks_of(page):
        if title:
            (reader.folder / title).parent.mkdir(exist_ok=True)
            (reader.folder / title).write_text(text)
        elif language == "console":
            for command, shown in re.findall(r"^\$ (.+)\n((?:(?!\$ ).*\n)*)", text, re.MULTILINE):
                for _ in range(10 if command in MAY_NEED_TIME else 1):
                    if pattern_of(shown).search(_without_figures(printed := run(command))):
                        break
                else:
                    wrong.append(f"{page}.md: $ {command}\n{printed}")
    return wrong


def test_only_figures_may_differ_from_what_a_page_shows():
    shown = pattern_of("900 stored, … 0 rejected")
    assert shown.search(_without_figures("1,200 stored, 3 duplicates,  0 rejected"))
    assert not shown.search(_without_figures("900 loaded, 3 duplicates, 0 rejected"))


def test_every_page_with_commands_is_followed():
    pages = [page.stem for page in (ROOT / "docs").glob("*.md") if "```console" in page.read_text()]
    assert sorted(pages) == sorted(ALONE + AS_A_MEMBER)


def test_from_logs_to_trimmed_tools(machine):
    reader = machine("alone")

    wrong = [line for page in ALONE for line in follow(page, reader, reader.run)]
    assert not wrong, "\n".join(wrong)

    fragments = [text for language, title, text in blocks_of("agents") if language == "python" and not title]
    (reader.folder / "fragments.py").write_text(
        "\n".join([_WHAT_THE_FRAGMENTS_ASSUME, *fragments, _THEIR_RESULT])
    )
    url, key = reader.variables["KP_NODE_URL"], reader.variables["KP_API_KEY"]
    reader.variables["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{url}/v1/traces"
    reader.variables["OTEL_EXPORTER_OTLP_TRACES_HEADERS"] = f"authorization=Bearer%20{key}"
    assert reader.run("python fragments.py").endswith("Hello True\n")
    assert '"x_conversation_id":"ticket-7"' in reader.run("kp-node export")


_WHAT_THE_FRAGMENTS_ASSUME = """
import httpx2
from langchain_core.language_models.fake_chat_models import FakeListChatModel
from openai import OpenAI

from kp_node.client import Client

reply = {"choices": [{"message": {"role": "assistant", "content": "Hello"}}]}
transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply))
openai = OpenAI(api_key="none", base_url="http://127.0.0.1", http_client=httpx2.Client(transport=transport))
model, tools, messages = FakeListChatModel(responses=["Hello"]), [], [{"role": "user", "content": "Hi"}]
"""
_THEIR_RESULT = "print(response.choices[0].message.content, Client().flush())"


def test_three_members_with_their_own_tool_names(machine):
    hub, members = machine("hub"), {name: machine(name, org) for name, org in MEMBERS.items()}
    acme = members["acme"]
    with free_ports(2) as (rpc, fleet):
        hub.fill_in["hub.example.org"] = f"127.0.0.1 --rpc-port {rpc} --fleet-port {fleet}"

    def run_everywhere(command):
        if command == "kp-coordinator train":
            wait_until(lambda: hub.status("kp-coordinator")["online"] == list(MEMBERS))
        if command.startswith("kp-node advise"):
            wait_until(lambda: all(member.status("kp-node")["shared_models"] for member in members.values()))
        machines = [hub] if command.startswith("kp-coordinator") else members.values()
        with ThreadPoolExecutor() as pool:
            printed = list(pool.map(lambda each: each.run(command), machines))
        for name, member in members.items():
            if token := re.search(rf"^{name}\s+(\S{{100,}})", printed[0], re.MULTILINE):
                member.fill_in["TOKEN"] = token[1]
            if roster := re.search(ROSTER, printed[0]):
                member.fill_in["FINGERPRINT"] = roster[0]
        return printed[0]

    wrong = follow(AS_A_MEMBER[0], acme, run_everywhere)
    [cycle] = hub.status("kp-coordinator")["recent_cycles"]
    assert cycle["version"] == 1
    wrong += [line for page in AS_A_MEMBER[1:] for line in follow(page, acme, acme.run)]
    assert not wrong, "\n".join(wrong)
