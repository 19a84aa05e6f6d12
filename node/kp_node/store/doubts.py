"""Traces that are private because the node cannot be sure of their label or their budget (promise 2)."""

from enum import StrEnum

from kp_node.store import levels
from kp_proto.levels import PrivacyLevel, Visibility
from kp_runtime.database import Database


class Doubt(StrEnum):
    HISTORY = "history"
    ATTRIBUTES = "attributes"
    SUBJECT = "subject"


CAUSES = {
    Doubt.HISTORY: "nothing proves which conversation they belong to",
    Doubt.ATTRIBUTES: "a span lost attributes, and a privacy label may have been among them",
    Doubt.SUBJECT: "their skill protects subjects, and they name none",
}
REMEDIES = {
    Doubt.HISTORY: "send a conversation id: gen_ai.conversation.id on spans, or conversation_id in a log",
    Doubt.ATTRIBUTES: "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, or set kp.privacy_level on a parent span",
    Doubt.SUBJECT: "send a subject id: kp.subject on spans, or subject_id in a log",
}


def make_private(db: Database, seq: int, doubt: Doubt) -> None:
    """As the trace's own label, so that `--apply-to-stored` leaves it."""
    if db.value("SELECT own_privacy_level FROM units WHERE seq = ?", (seq,)) != PrivacyLevel.PRIVATE:
        levels.tighten_own(db, seq, PrivacyLevel.PRIVATE, Visibility.NETWORK)
        db.execute("INSERT OR IGNORE INTO doubts VALUES (?, ?)", (seq, doubt))


def counts(db: Database) -> dict[Doubt, int]:
    found = db.execute("SELECT reason, count(*) FROM doubts GROUP BY reason")
    return {Doubt(reason): count for reason, count in found}
