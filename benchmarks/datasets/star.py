"""STAR: crowd workers who answer a user and call APIs. It has no labels of success."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.datasets.source import Json, Source, call, result, said

_ROLES = {"User": "user", "Wizard": "assistant"}


def runs(checkout: Path) -> Iterator[Json]:
    """The dialogues that were completed and call an API."""
    for path in sorted(checkout.glob("dialogues/*.json")):
        dialogue = json.loads(path.read_bytes())
        messages, number = list(_messages(dialogue["Events"])), dialogue["DialogueID"]
        if dialogue["CompletionLevel"] == "Complete" and any("tool_calls" in each for each in messages):
            tasks = {capability["Task"] for capability in dialogue["Scenario"]["WizardCapabilities"]}
            yield {
                "id": f"star/{number}",
                "task": f"dialogue/{number}",
                "kind": "+".join(sorted(tasks)),
                "success": None,
                "messages": messages,
            }


def _messages(events: list[Json]) -> Iterator[Json]:
    calls = 0
    for event in events:
        if event["Action"] in ("utter", "pick_suggestion") and event["Agent"] in _ROLES:
            yield said(_ROLES[event["Agent"]], event["Text"])
        elif event["Action"] == "query":
            calls += 1
            yield call(f"call_{calls}", event["APIName"], {"constraints": event["Constraints"]})
        elif event["Action"] == "return_item":
            yield result(f"call_{calls}", {key: event[key] for key in ("Item", "TotalItems") if key in event})


SOURCE = Source(
    "https://github.com/RasaHQ/STAR",
    "3058975092cdd09798e4a3a9e4ae135755824545",
    "STAR, by Mosig, Mehri and Kober (2020), under the MIT licence.",
    "LICENSE.txt",
    ("dialogues/",),
    runs,
)
