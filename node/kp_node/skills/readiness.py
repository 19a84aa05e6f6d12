"""Why a node would decline a cycle, and what would make one a poor use of its budget."""

import json
from collections import Counter
from dataclasses import dataclass, field
from shlex import quote

from kp_node.home import Home
from kp_node.skills.mapping import tools_of
from kp_node.store import facts, membership, tools
from kp_proto.encoders import MULTILINGUAL, encoder_name, known_encoder
from kp_proto.errors import KPError

_NEWEST_TRACES, _NEWEST_CHARACTERS = 300, 8_000_000
_FOREIGN_SHARE = 0.25
_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Readiness:
    """Only `declines` decides anything, and it comes from settings alone. The rest is for the operator."""

    declines: str | None
    """Why the node would decline a cycle of this federated skill, with the remedy."""
    foreign_text: str | None = None
    """A warning that the encoder cannot read much of the skill's text."""
    notes: list[str] = field(default_factory=list)
    undeclared: dict[str, int] = field(default_factory=dict)
    """How often the newest traces call each tool that the skill does not declare."""

    @property
    def warnings(self) -> list[str]:
        return [self.foreign_text, *self.notes] if self.foreign_text else self.notes

    def lines(self, skill: str) -> list[str]:
        declined = [f"This node would decline a cycle of {skill}: {self.declines}"] if self.declines else []
        return declined + [f"Warning for {skill}: {warning}" for warning in self.warnings]


def readiness_of(home: Home, skill: str) -> Readiness:
    defined = tools_of(home.db, skill)
    federated = home.skills().policy(skill).sends_gradients
    declines = None
    if federated and membership.read(home.db):
        needed = (facts.read(home.db, "coordinator") or {}).get("encoder")
        declines = encoder_problem(home, needed) or defined.problem
    if not (federated or defined.own):
        return Readiness(declines)

    calls, texts = _sample(home, skill)
    declared = set(defined.own_names)
    undeclared = {name: count for name, count in calls.most_common() if declared and name not in declared}
    notes = []
    if undeclared:
        names = ", ".join(list(undeclared)[:_NAMES_SHOWN]) + ", …" * (len(undeclared) > _NAMES_SHOWN)
        notes.append(
            f"{sum(undeclared.values()):,} of {calls.total():,} recent calls are to tools that it does not "
            f"declare ({names}), which are neither advised nor shared: add the real ones to its tools.json"
        )
    unmapped = sum(calls[name] for name in declared - defined.mapping.keys())
    if federated and not defined.problem and unmapped > calls.total() / 2:
        notes.append(
            f"{unmapped:,} of {calls.total():,} recent calls are to tools that are not mapped to the "
            f"model's, and so cannot train it: see `kp-node tools list {quote(skill)}`"
        )
    return Readiness(declines, _foreign_text(home, texts) if federated else None, notes, undeclared)


def encoder_problem(home: Home, needed: str | None) -> str | None:
    """What to do if the federation reads text with another encoder than this node."""
    if not needed or needed == home.encoder_id:
        return None
    known = known_encoder(needed)
    remedy = f"`kp-node encoder {known.name}`" if known else "`kp-node encoder FOLDER` on a member's copy"
    return (
        f"the federation's text encoder is {encoder_name(needed)} and this node's is "
        f"{encoder_name(home.encoder_id)}: stop the daemon and run {remedy}"
    )


def _sample(home: Home, skill: str) -> tuple[Counter[str], list[str]]:
    """The calls of the newest traces, and what the user said in each."""
    calls, texts, read = Counter[str](), [], 0
    for text in tools.newest_traces(home.db, skill, _NEWEST_TRACES):
        trace = json.loads(text)
        steps = trace["steps"]
        calls.update(
            step["tool"]["name"] for step in steps if step["type"] == "tool_call" and step.get("tool")
        )
        said = " ".join(step.get("content") or "" for step in steps if step.get("x_role") == "user")
        texts.append(said or trace["task"]["objective"])
        if (read := read + len(text)) > _NEWEST_CHARACTERS:
            break
    return calls, texts


def _foreign_text(home: Home, texts: list[str]) -> str | None:
    try:
        foreign = sum(home.encoder.is_foreign(text) for text in texts)
    except KPError:  # `status` and `doctor` must work with damaged encoder files, which `doctor` reports
        return None
    if foreign <= _FOREIGN_SHARE * len(texts):
        return None
    remedy = (
        "consider keeping the skill private"
        if home.encoder_id == MULTILINGUAL.id
        else "before any budget is spent, have the federation choose the multilingual one "
        "(`kp-coordinator init --encoder multilingual`, `kp-node encoder multilingual`)"
    )
    return (
        f"{foreign} of its {len(texts)} newest traces are in a language that the "
        f"{encoder_name(home.encoder_id)} encoder cannot read, so advice will be poor: {remedy}"
    )
