"""`kp-node ingest` as an operator runs it."""

import gzip
import json
import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

from kp_node.ingest.loading import Counts, ingest
from tests.builders import chat_log, install, write_lines
from tests.programs import command_of, node, wait_until
from tests.reference import DATA, needs_data

pytestmark = pytest.mark.slow


def lines(ids):
    return "".join(json.dumps(chat_log(id_)) + "\n" for id_ in ids).encode()


def stored(home):
    return [json.loads(text) for (text,) in home.db.execute("SELECT json FROM bodies ORDER BY seq")]


def test_a_folder_is_read_in_order_and_a_bad_file_costs_no_other(home, tmp_path):
    install(home)
    (tmp_path / "b").mkdir()
    (tmp_path / "a.jsonl").write_bytes(lines("a"))
    (tmp_path / "b" / "runs.log.1.gz").write_bytes(gzip.compress(lines("b")))
    (tmp_path / "broken.json").write_text('{"messages": [')
    (tmp_path / "c.JSON").write_bytes(b'{"header": 1}\n' + lines("c"))
    (tmp_path / ".hidden.json").write_bytes(lines("h"))
    (tmp_path / "README.md").write_text("# Logs")
    (tmp_path / "package.json").write_text('{"name": "agent"}')
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.json")
    done = node(home.path, "ingest", tmp_path, tmp_path / "absent", "--skill", "support", "--json", status=1)
    assert json.loads(done.stdout) == {"stored": 3, "duplicates": 0, "rejected": 3, "unknown_files": 2}
    assert [unit["x_conversation_id"] for unit in stored(home)] == ["a", "b", "c"]
    assert "passed over 3 " in done.stderr
    assert f"files of no known format, 2: {tmp_path}/README.md, {tmp_path}/package.json" in done.stderr
    assert "warning" not in done.stderr


def test_units_left_private_come_with_a_remedy_that_works(home, tmp_path):
    install(home)
    path = write_lines(tmp_path / "runs", [chat_log(1), chat_log(2, privacy_level="private")])
    assert "no installed skill: 1;" in node(home.path, "ingest", path).stderr
    (hint,) = node(home.path, "ingest", path, "--skill", "support").stderr.splitlines()
    assert "as private: 1;" in hint
    node(home.path, *hint.split("`")[1].split()[1:])
    assert node(home.path, "ingest", path, "--skill", "support").stderr == ""
    assert home.db.value("SELECT count(*) FROM units WHERE privacy_level = 'federated'") == 1


def test_gzip_on_standard_input_with_a_bar_on_a_terminal(home):
    screen, terminal = pty.openpty()
    done = subprocess.run(
        command_of("kp-node", home.path, "ingest", "-", "--json"),
        input=gzip.compress(lines("ab")),
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        timeout=60,
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as file:
        while block := file.read(4096):
            shown += block
    assert json.loads(done.stdout) == {"stored": 2, "duplicates": 0, "rejected": 0}
    assert "━" in shown.decode()


def test_an_interruption_keeps_what_was_committed(home):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        command_of("kp-node", home.path, "ingest", "-", "--json"),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        process.stdin.write(lines(range(390)))
        process.stdin.flush()
        wait_until(lambda: stored(home))
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert json.load(process.stdout)["stored"] == len(stored(home)) == 200
        assert b"Traceback" not in process.stderr.read()


@needs_data
@pytest.mark.parametrize("framework", ["pydantic_ai", "langgraph_openinference"])
def test_the_files_of_an_otlp_trace_make_one_trace_in_any_order(new_home, framework):
    folder, problems = DATA / "otlp" / framework, []
    first, second = new_home(), new_home()
    assert ingest(first, [folder], None, problems.append) == Counts(stored=1)
    ingest(second, sorted(folder.glob("*.pb"), reverse=True), None, problems.append)
    assert [unit["steps"] for unit in stored(second)] == [stored(first)[0]["steps"]]
    assert ingest(second, [folder], None, problems.append) == Counts(duplicates=1)
    assert problems == []
