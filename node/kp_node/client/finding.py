"""The tool through which a model reaches the tools that it was not shown."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from kp_node.client.messages import Message, argument_of, calls_of

FIND_TOOLS = "find_more_tools"
DESCRIPTION = "Only some tools are shown. If none fits, say what you need and more will appear."
PARAMETERS: dict[str, object] = {
    "type": "object",
    "properties": {"query": {"type": "string", "description": "What to do, or empty for every tool."}},
    "required": ["query"],
    "additionalProperties": False,
}
RESULT = "Your tools now include the best matches. If none fits, call this again to see every tool."

_MATCHES = 5
_STEM_LENGTH = 5  # so that "bookings" finds "booking"
_WORD = re.compile(r"[A-Z]?[^\W_A-Z]+|[A-Z]+(?![a-z])")


def find_more_tools(query: str = "") -> str:
    """The adapter has seen the call and widened the list already, so this only tells the model."""
    return RESULT


def searches_of(replies: Iterable[Message]) -> list[str]:
    calls = (call for reply in replies for call in calls_of(reply))
    return [argument_of(call, "query") for call in calls if call.name == FIND_TOOLS]


def matches(query: str, descriptions: Mapping[str, str]) -> list[str]:
    """The tools that share the rarest words with the query, or all of them if none shares any."""
    asked = _stems(query)
    shared = {name: asked & _stems(f"{name} {text}") for name, text in descriptions.items()}
    counts = Counter(stem for stems in shared.values() for stem in stems)

    def score(name: str) -> float:
        weights = {stem: math.log(1 + len(shared) / counts[stem]) for stem in sorted(shared[name])}
        return sum(weights.values()) + sum(weights[stem] for stem in sorted(asked & _stems(name)))

    found = sorted(filter(shared.get, shared), key=score, reverse=True)
    return found[:_MATCHES] or list(descriptions)


def _stems(text: str) -> set[str]:
    return {word.lower().removesuffix("s")[:_STEM_LENGTH] for word in _WORD.findall(text)}
