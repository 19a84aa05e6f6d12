"""Replacing everything stored that was computed with the text encoder."""

from typing import TYPE_CHECKING

from kp_node.store import facts, index, novelty, units, vectors
from kp_runtime.database import Database

if TYPE_CHECKING:
    from kp_node.base.encoder import Encoder


def use_encoder(db: Database, encoder: "Encoder") -> None:
    """Inside a transaction. Local models are trained again when needed, and shared ones fetched again."""
    for (seq,) in db.execute("SELECT seq FROM units").fetchall():
        vectors.put(db, seq, index.terms_of(encoder, units.load(db, seq)).vector)
    db.execute("UPDATE block_stamps SET stamp = random()")
    novelty.invalidate(db)
    db.execute("DELETE FROM local_models")
    db.execute("DELETE FROM shared_models")
    facts.set_encoder_id(db, encoder.id)
