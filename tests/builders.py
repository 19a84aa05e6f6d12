"""Small skills, logs and units for tests."""

import json

from kp_node.ingest import arrivals
from kp_node.intake.files import unit_of
from kp_node.store import skills

TOOLS = ("lookup", "refund", "escalate")


def skill_text(name="support", level="federated", visibility="org", tools=TOOLS, **more):
    settings = {"knowledge_capture": "true", "privacy_level": level, "visibility": visibility} | more
    block = "".join(f"  {key}: {value}\n" for key, value in settings.items() if value is not None)
    return (
        f"---\nname: {name}\ndescription: A test skill\nallowed-tools: {json.dumps(tools)}\nkp:\n{block}---\n"
    )


def install(home, *arguments, **settings):
    skills.install(home.db, home.config.privacy, [skill_text(*arguments, **settings)])


def chat_log(id_, request="I want a refund", tools=("lookup", "refund"), result="done", **more):
    messages = [{"role": "user", "content": request}]
    for number, tool in enumerate(tools):
        call = {"id": f"call_{number}", "type": "function", "function": {"name": tool, "arguments": "{}"}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"call_{number}", "content": result})
    return {"id": id_, "success": True, "messages": messages} | more


def kp_trace(id_="1", level="aggregated", visibility="network", skill="support", **more):
    return {
        "@context": "https://openknowledgepulse.org/schema/v1",
        "@type": "ReasoningTrace",
        "id": f"kp:trace:{id_}",
        "source_skill": skill and f"kp:skill:{skill}:1.0",
        "metadata": {
            "created_at": "2026-03-01T12:00:00Z",
            "task_domain": "general",
            "success": True,
            "quality_score": 0.8,
            "visibility": visibility,
            "privacy_level": level,
        },
        "task": {"objective": "Refund an order"},
        "steps": [
            {"step_id": 0, "type": "thought", "content": "Look the order up"},
            {"step_id": 1, "type": "tool_call", "tool": {"name": "lookup"}, "input": {"order": 7}},
        ],
        "outcome": {"result_summary": "done", "confidence": 0.8},
    } | more


def sop(id_="1", level="aggregated", visibility="network", instruction="Refund a damaged order", quality=0.9):
    return {
        "@context": "https://openknowledgepulse.org/schema/v1",
        "@type": "ExpertSOP",
        "id": f"kp:sop:{id_}",
        "name": "Refunds",
        "domain": "retail",
        "metadata": kp_trace(level=level, visibility=visibility)["metadata"] | {"quality_score": quality},
        "source": {"type": "human_expert", "expert_id": "expert-4711", "credentials": ["kp:sbt:diploma"]},
        "decision_tree": [{"step": "Decide", "instruction": instruction}],
    }


def pattern(id_="1", level="aggregated", visibility="network"):
    return {
        key: value for key, value in sop(id_, level, visibility).items() if key in ("@context", "metadata")
    } | {
        "@type": "ToolCallPattern",
        "id": f"kp:pattern:{id_}",
        "name": "Look up, then refund",
        "description": "For damaged orders",
        "trigger_conditions": {"task_types": ["refund"]},
        "tool_sequence": [{"step": "Find", "execution": "sequential", "tools": [{"name": "lookup"}]}],
        "performance": {"avg_ms": 10, "success_rate": 0.9, "uses": 3},
    }


def store(home, *records, skill=None, owner=None):
    return arrivals.add(home, [unit_of(record) for record in records], skill, owner)


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path
