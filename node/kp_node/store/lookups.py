"""Finding the units that one agent asks for."""

from collections.abc import Iterable, Iterator

from kp_node.base.keys import Keys
from kp_node.store import conversations, units
from kp_node.store.units import Entry
from kp_node.store.visibility import Reader
from kp_runtime.database import Database


def entries_at(db: Database, reader: Reader, seqs: Iterable[int]) -> Iterator[Entry]:
    """Those that the reader may see, in the order given. Each is read only when it is asked for."""
    for seq in seqs:
        yield from list(units.entries(db, reader, "seq = :seq", seq=seq))


def sent_by(db: Database, agent: str) -> list[int]:
    """The seqs of an agent's own units, oldest first."""
    query = "SELECT seq FROM units WHERE agent = ?1 AND owner = ?1 ORDER BY seq"
    return [seq for (seq,) in db.execute(query, (agent,))]


def conversation_of(db: Database, keys: Keys, agent: str, conversation_id: str) -> list[Entry]:
    """The traces of a conversation that the agent sent, or that the operator loaded and it may read."""
    with db.snapshot():
        seqs = conversations.named(db, keys, conversation_id)
        return [entry for entry in entries_at(db, agent, seqs) if entry.owner in (agent, None)]
