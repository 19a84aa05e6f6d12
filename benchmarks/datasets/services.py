"""The Schema-Guided Dialogue set: simulated outlines that crowd workers put into words, with no labels.

A tool is an intent of a domain. SGD-X, in the same repository, has other people's wordings of each intent.
"""

import hashlib
import json
from collections.abc import Iterator
from heapq import nsmallest
from pathlib import Path

from benchmarks.datasets.source import Json, Source, call, result, said

WORDINGS = (0, 1, 3, 5)
"""0 is the set's own, and each of the others is further from it. Wordings 2 and 4 are not downloaded."""

_PARTS = ("train", "dev", "test")
_RUNS = 6000
_LARGEST_FILE = 2**22  # The published figures are from a sample of the smaller files, three in four.


def runs(checkout: Path) -> list[Json]:
    """A sample, chosen by the hash of each id."""
    return nsmallest(_RUNS, _all_runs(checkout), key=lambda run: hashlib.sha256(run["id"].encode()).digest())


def _all_runs(checkout: Path) -> Iterator[Json]:
    for part in _PARTS:
        paths = sorted(checkout.glob(f"{part}/dialogues_*.json"))
        for path in (path for path in paths if path.stat().st_size < _LARGEST_FILE):
            for dialogue in json.loads(path.read_bytes()):
                id_, messages = f"{part}/{dialogue['dialogue_id']}", _messages(dialogue["turns"])
                if any("tool_calls" in message for message in messages):
                    kind = _domain(dialogue["services"][0])
                    yield {"id": id_, "task": id_, "kind": kind, "success": None, "messages": messages}


def definitions(checkout: Path, wording: int) -> dict[str, Json]:
    """By the name that the runs use. Of a domain's services with the same intent, the first defines it."""
    tools: dict[str, Json] = {}
    for part in _PARTS:
        originals, worded = (json.loads((checkout / _schema(part, n)).read_bytes()) for n in (0, wording))
        for original, service in zip(originals, worded, strict=True):
            domain = _domain(original["service_name"])
            for own, intent in zip(original["intents"], service["intents"], strict=True):
                if (key := f"{domain}.{own['name']}") not in tools:
                    taken = any(tool["name"] == intent["name"] for tool in tools.values())
                    tools[key] = _definition(intent["name"] + (domain if taken else ""), intent, service)
    return tools


def _definition(name: str, intent: Json, service: Json) -> Json:
    slots = {slot["name"]: slot["description"] for slot in service["slots"]}
    required = intent["required_slots"]
    properties = {
        slot: {"type": "string", "description": slots[slot]}
        for slot in (*required, *intent["optional_slots"])
    }
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"name": name, "description": intent["description"], "parameters": parameters}


def _messages(turns: list[Json]) -> list[Json]:
    messages: list[Json] = []
    for turn in turns:
        for frame in turn["frames"]:
            if asked := frame.get("service_call"):
                id_, name = f"c{len(messages)}", f"{_domain(frame['service'])}.{asked['method']}"
                messages += call(id_, name, asked["parameters"]), result(id_, frame["service_results"][:1])
        messages.append(said("user" if turn["speaker"] == "USER" else "assistant", turn["utterance"]))
    return messages


def _domain(service: str) -> str:
    return service.partition("_")[0]


def _schema(part: str, wording: int) -> str:
    return f"sgd_x/data/v{wording}/{part}/schema.json" if wording else f"{part}/schema.json"


SOURCE = Source(
    "https://github.com/google-research-datasets/dstc8-schema-guided-dialogue",
    "e852981ae34990f4358979625854259302feaa78",
    "The Schema-Guided Dialogue set, by Rastogi and others (2020), and SGD-X, by Lee and others (2022), both "
    "of Google, under CC BY-SA 4.0. So is this adaptation, which is a sample in another format.",
    "LICENSE.txt",
    (
        *(f"{part}/dialogues_*.json" for part in _PARTS),
        *(_schema(part, wording) for part in _PARTS for wording in WORDINGS),
    ),
    runs,
)
