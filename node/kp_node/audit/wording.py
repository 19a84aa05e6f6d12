"""What each kind of entry is, in words for someone who does not read code."""

from collections.abc import Sequence
from dataclasses import dataclass

from kp_node.audit.entries import UNREADABLE, EntryFields
from kp_node.audit.states import State


@dataclass(frozen=True)
class Kind:
    title: str
    reveals: str
    conceals: str


_NO_TRACES = "Anything about a conversation: it is made without reading any."

KINDS = {
    "enrolment": Kind(
        "Enrolment",
        "This node's public keys, by which the coordinator and the other members recognise it.",
        f"The private keys. {_NO_TRACES}",
    ),
    "rotation": Kind(
        "Change of keys",
        "This node's new public keys, and that they replace its earlier ones.",
        f"The private keys. {_NO_TRACES}",
    ),
    "cycle_key": Kind(
        "Agreement to train",
        "That this node has a federated skill of this name and will take part in the cycle.",
        "Whether the node holds any conversations: it answers in the same way when it has none.",
    ),
    "gradient": Kind(
        "Masked model update",
        "Alone, it looks like random numbers. Added to the other members' updates, it gives a noised total "
        "of how all their conversations would adjust the shared model. A dishonest coordinator can single "
        "out this node's noised total, and learn roughly how many conversations it has and which tools and "
        "topics are common in them.",
        "The text or id of any conversation. What anyone can infer about one, even whether it took part, is "
        "limited by its ε, whatever the coordinator does.",
    ),
    "refusal": Kind(
        "Refusal to train",
        "That this node did not take part, and one of a few fixed reasons.",
        "Any text of the node's, such as an error message.",
    ),
    "patterns": Kind(
        "Noised tool patterns",
        "Sequences of tools that are common in this organisation's conversations, with noised counts, "
        "success rates and durations. The coordinator knows that they came from this node.",
        "The text or id of any conversation: every word is from the skill's SKILL.md. What anyone can infer "
        "about one conversation, even whether it took part, is limited by its ε.",
    ),
    "authored": Kind(
        "Approved text",
        "All of its text, to the coordinator and to every member. An operator approved these exact words. No "
        "noise protects them, and ε does not apply.",
        "Anything that is not in the text. The pool does not tell other members who sent it; the coordinator "
        "knows.",
    ),
    "withdrawal": Kind(
        "Withdrawal from the pool",
        "Which pool entry the operator took back. Copies that others have made are not recalled.",
        _NO_TRACES,
    ),
    "vote": Kind("Vote on a pool entry", "The operator's yes or no on one pool entry.", _NO_TRACES),
    "document": Kind(
        "Document to a language model",
        "All of the request's text, to whoever runs the language model. No noise protects it, and ε does not "
        "apply.",
        "Anything that is not in the request. It does not go to the coordinator or to other members.",
    ),
    "epoch": Kind(
        "Break in the record",
        "Nothing: this is a declaration, and no message was sent. It says that entries before it may have "
        "been lost, so every older conversation counts as spent.",
        "What was sent during the break. `kp-node audit verify --online` compares the coordinator's record.",
    ),
}
_UNKNOWN = "Unknown: this release cannot tell what the entry stands for. Run `kp-node audit verify`."

STATES = {
    State.AT_FAULT: "The entry was changed or cannot be relied on.",
    State.REFUSED: "This node held it back at the last moment, or the coordinator saw it and declined it.",
    State.WAITING: "It is listed and charged, and its delivery has yet to be confirmed.",
    State.LISTED: "Only this node's own record vouches for it so far.",
    State.RECEIPTED: "The coordinator signed for these bytes, and has yet to cosign the entry.",
    State.COSIGNED: "The entry can no longer be changed unnoticed. There is no receipt for its bytes.",
    State.CONFIRMED: "The entry can no longer be changed unnoticed, and its bytes have a signed receipt.",
}

KEPT_BYTES = {
    True: "kept, and they match the entry's hash",
    False: "kept, but they do not match the entry's hash",
    None: "no longer kept; their hash is",
}

REFUSALS = {
    "policy": "this node's settings do not allow the model",
    "version": "the coordinator uses another protocol version",
    "encoder": "the coordinator uses another text encoder",
    "invalid": "the coordinator's request broke a rule",
    "no_key": "this node holds no key for the cycle",
    "hours": "it was outside the hours in which this node trains",
    "peers": "too few of the cohort were organisations that this node has pinned",
    "model": "this node has not accepted the model, or too few of its tools are mapped",
    "limit": "this node had taken as many offers that day as it allows",
    "internal": "this node failed",
}


def kind_of(name: str) -> Kind:
    return KINDS.get(name) or Kind("Unreadable entry" if name == UNREADABLE else name, _UNKNOWN, _UNKNOWN)


def of_entry(record: EntryFields) -> str:
    title = kind_of(record.kind).title
    match record.kind:
        case "enrolment" | "rotation":
            return f"{title}: public keys"
        case "gradient":
            return f"{title}, round {record.round} of {record.rounds}"
        case "patterns":
            return counted(record.patterns or 0, "noised tool pattern")
        case "refusal" | "epoch":
            return f"{title}: {REFUSALS.get(record.reason or '', record.reason)}"
        case "authored" | "withdrawal":
            return f"{title}: {record.entry}"
        case "vote":
            return f"Vote {'for' if record.valid else 'against'} {record.entry}"
        case "document":
            where = "on premises" if record.on_premises else "hosted outside"
            return f"Document to {record.model} ({record.provider}, {where})"
    return title


def of_cycle(records: Sequence[EntryFields]) -> str:
    updates = sum(record.kind == "gradient" for record in records)
    return f"Training cycle: {counted(updates, 'masked model update')}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def size_of(size: int) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return f"{size} B"


def cost_of(epsilon: float) -> str:
    """A cost is never rounded to nothing."""
    return f"{max(epsilon, 0.01) if epsilon else 0:.2f}"


def time_of(timestamp: str) -> str:
    return timestamp[:19].replace("T", " ")
