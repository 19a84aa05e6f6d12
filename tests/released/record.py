"""Pin a release: run its programs, and keep what they stored and what they then printed.

    python tests/released/record.py BIN_OF_THE_RELEASE tests/released/format-N

Every key in the result is a test key, made by this run for a federation that existed only on loopback.
The encoder is a toy, so that the files stay small.
"""

import json
import re
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
from safetensors.numpy import save_file

QUESTIONS = {
    "kp-node": [
        "status",
        "skills list",
        "skills pending",
        "keys list",
        "peers",
        "search refund --mode words --limit 100",
        "sop list",
        "review",
        "pool",
        "pool reputation",
        "audit log",
        "audit journal",
        "audit verify",
        "audit unit support-1",
        "audit unit kept-private",
        "audit unit late-1",
    ],
    "kp-coordinator": [
        "members",
        "models list",
        "models history",
        "pool",
        "schedule --preview 1 --after 2030-01-01",
    ],
}
WORK = {"refund my order": ("lookup", "refund"), "i want a manager": ("lookup", "escalate")}
PROCEDURE = "# Refunds\n\n1. Look the order up.\n2. If the order is damaged, refund it within 2 hours.\n"
NAMES = ("acme", "globex", "initech")


def write_encoder(folder):
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    words = ["[UNK]", *letters, *(f"##{letter}" for letter in letters), "the"]
    words += ["refund", "order", "manager", "lookup", "escalate", "want", "my", "done"]
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    model |= {"max_input_chars_per_word": 100, "vocab": {word: number for number, word in enumerate(words)}}
    tokenizer = {"version": "1.0", "added_tokens": [], "model": model}
    tokenizer |= {"normalizer": {"type": "Lowercase"}, "pre_tokenizer": {"type": "BertPreTokenizer"}}
    folder.mkdir()
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    table = np.random.default_rng(0).standard_normal((len(words), 32), np.float32)
    save_file({"word_embeddings.weight": table}, folder / "model.safetensors")


def skill(name, level, visibility):
    return (
        f"---\nname: {name}\ndescription: A test skill\nallowed-tools: lookup refund escalate\nkp:\n"
        f"  knowledge_capture: true\n  privacy_level: {level}\n  visibility: {visibility}\n"
        "  quality_threshold: 0\n---\n"
    )


def chat(id_, number, **more):
    request, tools = list(WORK.items())[number % 2]
    messages = [{"role": "user", "content": f"{request} {id_}"}]
    for tool in tools:
        call = {"id": tool, "type": "function", "function": {"name": tool, "arguments": "{}"}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": tool, "content": "done"})
    return {"id": id_, "success": number % 5 > 0, "messages": messages} | more


def spans(trace, *, rooted):
    def span(number, name, **attributes):
        pairs = [
            {"key": key.replace("__", "."), "value": {"stringValue": v}} for key, v in attributes.items()
        ]
        start = time.time_ns() + number
        times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(start + 1000)}
        return {
            "traceId": f"{trace:032x}",
            "spanId": f"{number:016x}",
            "name": name,
            "attributes": pairs,
        } | times

    root = span(1, "agent", gen_ai__operation__name="invoke_agent", gen_ai__conversation__id=f"spans-{trace}")
    call = span(2, "lookup", gen_ai__operation__name="execute_tool", gen_ai__tool__name="lookup")
    found = [call | {"parentSpanId": root["spanId"]}, *[root] * rooted]
    return {"resourceSpans": [{"scopeSpans": [{"spans": found}]}]}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def record(programs, folder, stack):
    def command(home, line):
        program = "kp-coordinator" if home == "coordinator" else "kp-node"
        return [programs / program, "--home", home, *(line.split() if isinstance(line, str) else line)]

    def run(home, line, text=None):
        done = subprocess.run(command(home, line), cwd=folder, input=text, stdout=subprocess.PIPE, text=True)
        done.check_returncode()
        return done.stdout

    def ask(home, line):
        return json.loads(run(home, f"{line} --json"))

    def start(home, line):
        daemon = stack.enter_context(subprocess.Popen(command(home, line), cwd=folder))
        stack.callback(daemon.terminate)

    def load(home, skill_name, logs):
        run(home, f"ingest - --skill {skill_name}", "\n".join(map(json.dumps, logs)))

    def wait_until(ready):
        assert any(ready() or time.sleep(0.5) for _ in range(240))

    write_encoder(folder / "encoder")
    (folder / "support.md").write_text(skill("support", "federated", "org"))
    (folder / "orders.md").write_text(skill("orders", "aggregated", "network"))
    (folder / "refunds.md").write_text(PROCEDURE)
    for name in NAMES:
        run(name, "init --encoder encoder")
    status = {name: ask(name, "status") for name in NAMES}
    run("coordinator", f"init --host 127.0.0.1 --rpc-port {free_port()} --fleet-port {free_port()}")
    settings = folder / "coordinator" / "coordinator.toml"
    line = f'encoder = "{status["acme"]["encoder"]}"'
    settings.write_text(re.sub(r"(?m)^#? ?encoder = .*", line, settings.read_text()))
    run("coordinator", "models add support.md")
    start("coordinator", "run")
    wait_until(lambda: ask("coordinator", "status")["running"])
    for name in NAMES:
        run(name, ["join", ask("coordinator", f"invite {name}")["token"]])
        run(name, "skills add support.md orders.md")
        for other in sorted(set(NAMES) - {name}):
            run(name, ["trust", other, status[other]["fingerprint"]])
        load(name, "support", [chat(f"support-{number}", number) for number in range(120)])
    load("acme", "support", [chat("kept-private", 1, privacy_level="private")])
    load("acme", "orders", [chat(f"order-{number}", number) for number in range(40)])
    key, port = ask("acme", "keys create helpdesk --skill support")["api_key"], free_port()
    for name in NAMES:
        start(name, f"run --port {port if name == 'acme' else 0} --grpc-port 0")
    wait_until(lambda: len(ask("coordinator", "status")["online"]) == len(NAMES))
    run("coordinator", "train --rounds 10")
    run("coordinator", ["schedule", "0 2 29 2 *"])

    with httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {key}"}) as api:
        api.post("/v1/traces", json=spans(1, rooted=True)).raise_for_status()
        api.post("/v1/traces", json=spans(2, rooted=False)).raise_for_status()
        api.post(
            "/v1/skills", json={"skill_md_content": skill("posted", "private", "org")}
        ).raise_for_status()
    run("acme", "sop import refunds.md --skill orders --share")
    run("acme", ["review", "approve", ask("acme", "review")[0]["id"]])
    run("acme", "publish")
    run("acme", "pool refresh")
    load("acme", "support", [chat(f"late-{number}", number) for number in range(5)])
    run("acme", "forget support-2")
    wait_until(lambda: "spans-1" in run("acme", "export"))
    stack.close()

    run("acme", "audit export audit-export.jsonl")
    run("acme", "backup node-backup.tar")
    run("coordinator", "backup coordinator-backup.tar")
    printed = {
        program: {line: ask(home, line) for line in QUESTIONS[program]}
        for program, home in (("kp-node", "acme"), ("kp-coordinator", "coordinator"))
    }
    printed["units"] = [json.loads(line) for line in run("acme", "export").splitlines()]
    printed["api key"] = key
    (folder / "printed.json").write_text(json.dumps(printed, indent=1))


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    programs, target = (Path(argument).absolute() for argument in sys.argv[1:])
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as daemons:
        record(programs, Path(scratch), daemons)
        kept = ["acme", "coordinator", "node-backup.tar", "coordinator-backup.tar", "audit-export.jsonl"]
        with tarfile.open(target / "stored-with-test-keys.tar.xz", "w:xz") as archive:
            for name in (*kept, "printed.json"):
                archive.add(Path(scratch) / name, name, filter=anonymous)
