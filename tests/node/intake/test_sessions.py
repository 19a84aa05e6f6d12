"""Coding sessions: their sub-agents and skills, and following them as they grow."""

import json
import os
import signal
import subprocess

import pytest

from kp_node.ingest.following import Follower
from kp_node.ingest.loading import Counts, Load, ingest
from kp_node.intake.sessions import session
from kp_node.intake.sessions.claude_code import ClaudeCode
from tests.builders import install, write_lines
from tests.node.intake.conversations import claude_code, claude_line, codex, codex_line, gemini_cli
from tests.node.intake.traces import calls_of, stored
from tests.programs import command_of, wait_until

pytestmark = pytest.mark.slow


def call(number, name="Read", given=None, **more):
    use = {"type": "tool_use", "id": f"t{number}", "name": name, "input": given or {}}
    result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": "x" * 200}
    return [
        claude_line(f"a{number}", "assistant", [use], f"m{number}", **more),
        claude_line(f"r{number}", "user", [result], **more),
    ]


def ask(text="Fix the bug", **more):
    return claude_line(text, "user", text, **more)


def load(home, *paths, skill=None):
    return ingest(home, paths, skill, print)


def filed(home):
    return home.db.execute("SELECT skill, privacy_level FROM units ORDER BY seq").fetchall()


def budgets(home):
    return home.db.value("SELECT count(DISTINCT privacy_unit) FROM units")


def append(path, lines):
    with path.open("a") as file:
        file.writelines(json.dumps(line) + "\n" for line in lines)


def test_sub_agents_that_share_a_file_stay_apart(home, tmp_path):
    def chain(name, number):
        lines = [ask(name, isSidechain=True), *call(number, name, isSidechain=True)]
        return [
            line | {"parentUuid": last["uuid"]}
            for last, line in zip([{"uuid": None}, *lines], lines, strict=False)
        ]

    task, done = call(1, "Task")
    mixed = [line for pair in zip(chain("Grep", 2), chain("Glob", 3), strict=True) for line in pair]
    load(home, write_lines(tmp_path / "s.jsonl", [ask(), task, *mixed, done]))
    assert [calls_of(trace) for trace in stored(home)] == [["Task"], ["Grep"], ["Glob"]]
    assert budgets(home) == 1


def test_a_sub_agents_own_file_takes_the_sessions_skill(home, tmp_path):
    install(home)
    (logs := tmp_path / "logs").mkdir()
    write_lines(logs / "agent-1.jsonl", call(2, isSidechain=True, agentId="1"))
    write_lines(logs / "s1.jsonl", [ask(), *call(1, "Skill", {"skill": "plugin:support"})])
    assert load(home, logs) == Counts(stored=2)
    assert filed(home) == [("support", "federated")] * 2


def codex_reading(command):
    item = codex_line("response_item", type="function_call", name="shell", call_id="s", arguments=command)
    return [*codex(), item]


def gemini_activating():
    chat = gemini_cli()
    chat["messages"][1]["toolCalls"][0] |= {"name": "activate_skill", "args": {"name": "support"}}
    return [chat]


@pytest.mark.parametrize(
    ("lines", "skill"),
    [
        ([*claude_code(), ask("Base directory for this skill: C:\\skills\\support\n\n# Support")], "support"),
        ([ask("<command-name>/clear</command-name>"), *claude_code()], None),
        (
            [*codex(), codex_line("response_item", role="user", content="<skill>\n<name>support</name>")],
            "support",
        ),
        (codex_reading('{"cmd": "sed -n 1,99p .agents/skills/support/SKILL.md"}'), "support"),
        (codex_reading('{"cmd": "git add .agents/skills/support/SKILL.md"}'), None),
        (gemini_activating(), "support"),
    ],
)
def test_a_session_is_filed_under_the_skill_that_it_used(home, tmp_path, lines, skill):
    install(home)
    load(home, write_lines(tmp_path / "s.jsonl", lines))
    assert filed(home) == [(skill, "federated" if skill else "private")]
    assert stored(home)[0].task.objective == "Refund order 41"


def test_a_second_skill_or_a_lost_line_restricts_the_session(home, tmp_path):
    install(home)
    both = [ask(), *call(1, "Skill", {"skill": "payroll"}), *call(2, "Skill", {"skill": "support"})]
    load(home, write_lines(tmp_path / "a.jsonl", both))
    damaged = write_lines(tmp_path / "b.jsonl", [line | {"sessionId": "s2"} for line in claude_code()])
    damaged.write_text(damaged.read_text() + '\n{"type": "assi\n')
    assert load(home, damaged, skill="support") == Counts(stored=1, rejected=1)
    assert filed(home) == [("support", "private")] * 2


def test_a_longer_copy_replaces_a_session_and_a_shorter_one_does_not(home, tmp_path):
    short = write_lines(tmp_path / "short", [ask(), *call(1)])
    long = write_lines(tmp_path / "long", [ask(), *call(1), *call(2, "Edit")])
    counts = [load(home, path) for path in (short, long, short)]
    assert counts == [Counts(stored=1), Counts(stored=1), Counts(duplicates=1)]
    assert [calls_of(trace) for trace in stored(home)] == [["Read", "Edit"]]


def test_sessions_without_ids_do_not_replace_one_another(home, tmp_path):
    for text in ("One", "Two"):
        lines = [line | {"sessionId": None} for line in (ask(text) | {"uuid": "u1"}, *call(1))]
        load(home, write_lines(tmp_path / text, lines))
    assert [trace.task.objective for trace in stored(home)] == ["One", "Two"]


def test_usage_counts_each_reply_once(home, tmp_path):
    load(home, write_lines(tmp_path / "s", claude_code()))
    usage = stored(home)[0].x_token_usage
    assert (usage.input_tokens, usage.output_tokens, usage.model_calls) == (30, 3, 3)


@pytest.mark.parametrize("marked", [True, False])
def test_what_a_codex_fork_copies_is_not_stored_again(home, tmp_path, marked):
    def turn(time, name):
        item = codex_line("response_item", type="function_call", name=name, call_id=name, arguments="{}")
        return [codex_line("turn_context", turn_id=f"019f000{time}-0000-7000"), item]

    header = codex_line("session_meta", id="019f0005-0000-7000", forked_from_id="s1")
    lines = [header, codex_line("session_meta", id="s1"), *turn(1, "old"), *turn(6, "new")]
    if marked:
        header["payload"] |= {"id": "s2", "subagent_history_start_ordinal": 4}
        lines = [line | {"ordinal": place} for place, line in enumerate(lines)]
    load(home, write_lines(tmp_path / "parent", codex()), write_lines(tmp_path / "fork", lines))
    assert (calls_of(stored(home)[1]), budgets(home)) == (["new"], 1)


def test_following_reads_each_line_once_and_ends_as_one_load_does(home, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "MAX_SESSION_PART_BYTES", 3000)
    read, add = [], ClaudeCode.add
    monkeypatch.setattr(
        ClaudeCode, "add", lambda self, line, size: (read.append(line), add(self, line, size))
    )
    lines = [ask(), *(line for number in range(20) for line in call(number))]
    text = "".join(json.dumps(line) + "\n" for line in lines)
    path, faults = tmp_path / "s.jsonl", []
    follower = Follower(Load(home, None, faults.append), [path])
    for end in range(0, len(text) + 700, 700):  # which cuts lines in two
        with path.open("a") as file:
            file.write(text[end : end + 700])
        follower.poll()
    traces = stored(home)
    assert (read, faults, budgets(home)) == (lines, [], 1)
    assert len(traces) > 3 and sum(len(calls_of(trace)) for trace in traces) == 20
    assert {trace.task.objective for trace in traces} == {"Fix the bug"}
    assert load(home, path) == Counts(duplicates=len(traces))


def test_a_skill_that_comes_late_restricts_what_was_followed_before(home, tmp_path, monkeypatch):
    monkeypatch.setattr(session, "MAX_SESSION_PART_BYTES", 1000)
    install(home)
    path = tmp_path / "s.jsonl"
    append(path, [ask(), *(line for number in range(5) for line in call(number))])
    follower = Follower(Load(home, "support", print), [path])
    follower.poll()
    assert set(filed(home)) == {("support", "federated")}
    append(path, call(9, "Skill", {"skill": "payroll"}))
    follower.poll()
    assert set(filed(home)) == {("support", "private")}


def test_a_file_that_is_rewritten_is_read_again(home, tmp_path):
    (logs := tmp_path / "logs").mkdir()
    follower, chat = Follower(Load(home, None, print), [logs]), gemini_cli()
    for kept in (2, 4):
        (logs / "chat.json").write_text(json.dumps(chat | {"messages": chat["messages"][:kept]}))
        write_lines(
            logs / "log.jsonl", [{"id": kept, "messages": [{"role": "user", "content": "Hi"}]}] * kept
        )
        follower.poll()
        follower.poll()
    assert sorted(len(trace.steps) for trace in stored(home)) == [1, 1, 9]


def test_the_command_follows_a_folder_until_it_is_stopped(home, tmp_path):
    os.link(home.path / "node.db", tmp_path / "trap.jsonl")
    command = command_of("kp-node", home.path, "ingest", "--follow", tmp_path, "--json")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            for number in (1, 2):
                append(tmp_path / "s.jsonl", call(number))
                wait_until(lambda number=number: [len(calls_of(each)) for each in stored(home)] == [number])
        finally:
            process.send_signal(signal.SIGTERM)
        assert json.loads(process.stdout.read())["rejected"] == 0
    assert process.returncode == 0
