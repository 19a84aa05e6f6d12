"""What a release of patterns reads, and when each skill has released."""

from kp_node.store.histories import without_repeats
from kp_proto.units import ReasoningTrace
from kp_runtime.database import Database


def note(db: Database, skill: str, time: str) -> None:
    db.execute(
        "INSERT INTO releases VALUES (?1, ?2, ?2) ON CONFLICT DO UPDATE SET last_at = ?2", (skill, time)
    )


def first_and_last(db: Database, skill: str) -> tuple[str, str] | None:
    times = db.execute("SELECT first_at, last_at FROM releases WHERE skill = ?", (skill,)).fetchall()
    return times[0] if times else None


def trace_texts(db: Database, skill: str, conversation: int) -> list[str]:
    """The JSON of a conversation's traces under one skill, oldest first, less those that another repeats."""
    query = """SELECT json FROM units INDEXED BY units_by_privacy_unit JOIN bodies USING (seq)
               WHERE privacy_unit = ? AND skill = ? ORDER BY seq"""
    texts = [text for (text,) in db.execute(query, (conversation, skill))]
    if len(texts) < 2:
        return texts
    traces = [ReasoningTrace.model_validate_json(text) for text in texts]
    return [trace.to_json() for trace in without_repeats(traces)]
