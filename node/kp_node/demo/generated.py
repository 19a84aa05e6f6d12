"""Made-up conversations for the demo.

Each organisation sees its own kinds of task and none of the rest, and names the support tools its own way.
"""

import json
import random
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kp_node.demo.scenario import ANSWERS, QUESTIONS, Scenario, Workload
from kp_proto.tools import dump_tools
from kp_runtime.tool_files import TOOLS_FILE, read_tools_file

_ORGANISATIONS = ("org-00", "org-01", "org-02")
_SHARED_SKILL = "customer-support"
_FILES = Path(__file__).parent
_QUESTION_RUNS = 200
_TOOL_FAILURE_RATE = 0.05
_GIVE_UP_RATE = 0.04

Message = dict[str, Any]


@dataclass(frozen=True)
class _Task:
    requests: str
    """Ways to ask for it, separated by |."""
    tools: str


_SUPPORT = (
    _Task(
        "I want my money back for the {item}|the {item} arrived broken, please refund it|can I get a refund",
        "find_customer get_order issue_refund",
    ),
    _Task(
        "I forgot my password|I cannot log in any more|the site says my password is wrong",
        "verify_identity reset_password",
    ),
    _Task(
        "I would like to upgrade my plan|move me to the yearly plan|is there a bigger plan I can switch to",
        "get_subscription change_plan",
    ),
    _Task(
        "where is my {item}|my parcel has not arrived|the delivery of my {item} is a week late",
        "track_parcel get_order reship_order",
    ),
    _Task(
        "someone else is using my account|I think I was hacked|there are purchases that I never made",
        "verify_identity freeze_account escalate",
    ),
    _Task(
        "please cancel my subscription|I want to end my membership|stop renewing my subscription",
        "get_subscription cancel_subscription",
    ),
    _Task(
        "I have moved house|please change my address|send the {item} to my new address",
        "find_customer update_address",
    ),
    _Task(
        "I was charged twice|my bill shows the same payment two times|the invoice is higher than agreed",
        "get_invoice issue_refund",
    ),
    _Task(
        "I need a receipt for the {item}|send me last month's invoice|our accountant needs a tax invoice",
        "find_customer get_invoice",
    ),
)
_FULFILMENT = (
    _Task("ship the {item} today|a new order for one {item}", "check_stock reserve_items book_courier"),
    _Task("the {item} is sold out|we are low on stock", "check_stock order_from_supplier notify_customer"),
    _Task("a {item} came back|handle this return", "inspect_return restock notify_customer"),
)
_PAYROLL = (
    _Task(
        "my salary is short this month|my overtime is missing", "find_employee get_payslip correct_payment"
    ),
    _Task("I have a new bank account|pay me to another account", "find_employee update_bank_details"),
    _Task("I need my last payslip|how much tax did I pay", "find_employee get_payslip"),
)
_SKILLS = {
    _SHARED_SKILL: (_SUPPORT, 900),
    "order-fulfilment": (_FULFILMENT, 200),
    "payroll": (_PAYROLL, 100),
}
_ITEMS = ("kettle", "jacket", "lamp", "monitor", "bicycle", "camera", "sofa", "printer")
_OPENINGS = ("", "Hello, ", "Hi there, ", "Good morning. ", "Quick question: ", "Sorry to bother you, but ")
_CLOSINGS = ("", ", thanks", ". It is urgent", ". This is the second time that I ask", " as soon as you can")


def generate(folder: Path) -> Scenario:
    folder.mkdir(parents=True, exist_ok=True)
    rng = random.Random(0)
    own_tools, names = _wordings(folder)
    workloads = []
    for skill, (tasks, runs) in _SKILLS.items():
        logs = {}
        for index, org in enumerate(_ORGANISATIONS):
            own = tasks[index :: len(_ORGANISATIONS)]
            rows = (_run(rng, own, names[org]) | {"id": f"generated/{skill}/{org}/{n}"} for n in range(runs))
            logs[org] = _write(folder / f"{skill}-{org}.jsonl", rows)
        path = _FILES / "skills" / skill / "SKILL.md"
        workloads.append(Workload(path, logs, own_tools if skill == _SHARED_SKILL else {}))
    return Scenario("generated", workloads, {org: _ask(folder / f"asked-{org}", names[org]) for org in names})


def _wordings(folder: Path) -> tuple[dict[str, Path], dict[str, dict[str, str]]]:
    """Each organisation's file of definitions, and what it calls each of the model's tools.

    The first gets its tools from an MCP server, which prefixes their names. The others wrote their own, which
    their files list in the model's order.
    """
    model = read_tools_file(_FILES / "skills" / _SHARED_SKILL / TOOLS_FILE)
    first, *others = _ORGANISATIONS
    paths = {org: folder / f"tools-{org}.json" for org in _ORGANISATIONS}
    for org in others:
        shutil.copyfile(_FILES / "wordings" / f"{org}.json", paths[org])
    prefixed = (replace(tool, name=f"mcp__shop__{tool.name}") for tool in model)
    paths[first].write_text(dump_tools(prefixed), encoding="utf-8")
    names = {
        org: {theirs.name: own.name for theirs, own in zip(model, read_tools_file(path), strict=True)}
        for org, path in paths.items()
    }
    return paths, names


def _ask(folder: Path, names: Mapping[str, str]) -> Path:
    """The same held-out questions for every organisation, in its own names."""
    rng = random.Random(1)
    questions, answers = [], []
    for run in (_run(rng, _SUPPORT, names) for _ in range(_QUESTION_RUNS)):
        for index, message in enumerate(run["messages"]):
            if calls := message.get("tool_calls"):
                questions.append({"messages": run["messages"][:index]})
                answers.append({"tools": [calls[0]["function"]["name"]], "success": run["success"]})
    folder.mkdir()
    _write(folder / QUESTIONS, questions)
    _write(folder / ANSWERS, answers)
    return folder


def _run(rng: random.Random, tasks: Sequence[_Task], names: Mapping[str, str]) -> dict[str, Any]:
    task = rng.choice(tasks)
    request = rng.choice(task.requests.split("|")).format(item=rng.choice(_ITEMS))
    messages: list[Message] = [
        {"role": "user", "content": rng.choice(_OPENINGS) + request + rng.choice(_CLOSINGS)}
    ]
    for tool in (names.get(name, name) for name in task.tools.split()):
        while rng.random() < _TOOL_FAILURE_RATE:
            _call(rng, messages, tool, "Error: the service timed out")
        _call(rng, messages, tool, json.dumps({"status": "done", "reference": rng.randrange(10**6)}))
        if rng.random() < _GIVE_UP_RATE:
            return {
                "success": False,
                "messages": [*messages, {"role": "assistant", "content": "I cannot help."}],
            }
    return {"success": True, "messages": [*messages, {"role": "assistant", "content": "That is done."}]}


def _call(rng: random.Random, messages: list[Message], tool: str, result: str) -> None:
    id_ = f"call_{len(messages)}"
    function = {"name": tool, "arguments": json.dumps({"account": rng.randrange(10**6)})}
    messages.append(
        {"role": "assistant", "tool_calls": [{"id": id_, "type": "function", "function": function}]}
    )
    messages.append({"role": "tool", "tool_call_id": id_, "content": result})


def _write(path: Path, rows: Iterable[dict[str, Any]]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path
