"""Replays finished conversations against models that have not trained on them, and counts how advice did."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from kp_node.advice.advisor import Advice, Advisor
from kp_node.advice.calibration import ENOUGH_CONVERSATIONS
from kp_node.advice.shared import SharedModel
from kp_node.advice.training import Conversation, train_local
from kp_node.base.encoder import Encoder
from kp_node.client import finding
from kp_node.learning.decisions import Decision
from kp_node.skills.drafting import draft_tools
from kp_proto.limits import MAX_SCORED_AT_ONCE
from kp_proto.tools import Tool

LEAST_CONVERSATIONS = ENOUGH_CONVERSATIONS * 5 // 4
"""So that enough are left to learn from once a fifth is held out."""

_FINDING = Tool(finding.FIND_TOOLS, finding.DESCRIPTION, finding.PARAMETERS)


class Tally(NamedTuple):
    """How one model did on one conversation."""

    right: int
    """Calls at which its first tool was called."""
    covered: int
    """Calls at which its shortlist held every tool that was called."""
    listed: int
    """The lengths of those shortlists."""
    sent: int
    """The size of the definitions that an adapter would have sent, over all turns."""


class Score(NamedTuple):
    is_new: bool
    """Whether it is unlike what the local model had learned from, or calls a tool never called there."""
    learned_from: int
    tools: int
    is_in_tokens: bool
    """Whether sizes are in tokens. Where most tools' definitions are unknown, each counts as 1."""
    calls: int
    """The turns at which the agent called tools."""
    turns: int
    untrimmed: int
    """The size of every definition, over all turns."""
    alone: Tally
    joined: Tally | None


@dataclass(frozen=True)
class Tools:
    listed: Sequence[Tool]
    are_defined: bool

    @classmethod
    def of(cls, declared: Sequence[Tool], conversations: Sequence[Conversation]) -> "Tools":
        """An agent has its tools before it works, so the conversations that are scored may name them too."""
        if declared:
            listed, defined = declared, sum(bool(tool.description or tool.parameters) for tool in declared)
        else:
            draft = draft_tools(chain.from_iterable(conversations))
            listed = [tool if tool.name in draft.defined else Tool(tool.name) for tool in draft.tools]
            defined = len(draft.defined)
        return cls(listed, 2 * defined > len(listed))

    def size_of(self, tool: Tool) -> int:
        return tool.estimated_tokens() if self.are_defined else 1


class Scorer:
    def __init__(
        self, encoder: Encoder, tools: Tools, earlier: Sequence[Conversation], shared: SharedModel | None
    ) -> None:
        local = train_local(earlier, tools.listed, encoder, shared)
        self._advisor = Advisor(encoder, tools.listed, shared, local)
        self._tools, self._learned_from, self._has_shared = tools, len(earlier), shared is not None
        self._sizes = {tool.name: tools.size_of(tool) for tool in tools.listed}
        self._used = set().union(*map(tools_called, earlier))

    def score(self, conversation: Conversation, *, joined: bool = True) -> Score | None:
        """None if it calls none of the tools. Good advice is what worked, so also if it failed."""
        called = tools_called(conversation) & self._sizes.keys()
        if not called or has_failed(conversation):
            return None
        alone = self._advisor.advise_along(conversation, "local")
        familiar = [advice.familiar for decision, advice in alone if self._sizes.keys() & decision.called]
        return Score(
            is_new=not called <= self._used or 2 * sum(familiar) < len(familiar),
            learned_from=self._learned_from,
            tools=len(self._sizes),
            is_in_tokens=self._tools.are_defined,
            calls=len(familiar),
            turns=len(alone),
            untrimmed=len(alone) * sum(self._sizes.values()),
            alone=self._tally(alone),
            joined=self._tally(self._advisor.advise_along(conversation))
            if joined and self._has_shared
            else None,
        )

    def _tally(self, advised: Sequence[tuple[Decision, Advice]]) -> Tally:
        """An adapter's list only grows, takes in a tool that was missed, and has one to find the others."""
        right = covered = listed = sent = 0
        offered: set[str] = set()
        for decision, advice in advised:
            # A tool that the skill does not declare is always shown, so there is nothing to advise on.
            if called := self._sizes.keys() & decision.called:
                right += advice.names[0] in called
                covered += called.issubset(advice.shortlist)
                listed += len(advice.shortlist)
            offered.update(advice.shortlist, called)
            sent += sum(self._sizes[name] for name in offered)
            sent += self._tools.size_of(_FINDING) if len(offered) < len(self._sizes) else 0
        return Tally(right, covered, listed, sent)


def tools_called(conversation: Conversation) -> set[str]:
    steps = (step for trace in conversation for step in trace.steps)
    return {step.tool.name for step in steps if step.type == "tool_call" and step.tool}


def has_failed(conversation: Conversation) -> bool:
    return not conversation[-1].metadata.success


def hold_out(conversations: Mapping[int, Conversation]) -> Collection[int]:
    """About a fifth, whatever their order.

    Those in which the user says the same go together, or a task that was run again would flatter the model.
    """
    groups: defaultdict[bytes, list[int]] = defaultdict(list)
    for number, conversation in conversations.items():
        said = [step.content for trace in conversation for step in trace.steps if step.x_role == "user"]
        groups[_digest(said or conversation[0].task.objective)].append(number)
    if len(groups) < ENOUGH_CONVERSATIONS:  # The agent does a few tasks over and over, so that is its work.
        groups = defaultdict(list, {_digest(number): [number] for number in conversations})
    room, held = min(len(conversations) // 5, MAX_SCORED_AT_ONCE), set[int]()
    for _, group in sorted(groups.items()):
        if len(held) + len(group) <= room:
            held.update(group)
    return held


def _digest(value: object) -> bytes:
    return hashlib.sha256(ascii(value).encode()).digest()
