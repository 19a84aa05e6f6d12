"""The words that an operator keeps out of a skill's gradients. The list itself never leaves."""

from collections.abc import Collection

from kp_node.store import journal
from kp_proto.errors import NotFoundError, ValidationError
from kp_proto.limits import MAX_EXCLUDED_WORDS
from kp_runtime.database import Database


def read(db: Database, skill: str) -> tuple[str, ...]:
    query = "SELECT word FROM excluded_words WHERE skill = ? ORDER BY word"
    return tuple(word for (word,) in db.execute(query, (skill,)))


def add(db: Database, skill: str, words: Collection[str]) -> None:
    with db.transaction():
        new = set(words).difference(held := read(db, skill))
        if len(held) + len(new) > MAX_EXCLUDED_WORDS:
            raise ValidationError(f"a skill has at most {MAX_EXCLUDED_WORDS:,} excluded words")
        if new:
            db.sql.conn.executemany(
                "INSERT INTO excluded_words VALUES (?, ?)", ((skill, each) for each in new)
            )
            journal.record(db, "words excluded", skill, {"words": len(new)})


def remove(db: Database, skill: str, words: Collection[str]) -> None:
    with db.transaction():
        for word in set(words):
            if not db.execute(
                "DELETE FROM excluded_words WHERE (skill, word) = (?, ?)", (skill, word)
            ).rowcount:
                raise NotFoundError(f"{word!r} is not excluded from {skill!r}: see `kp-node skills exclude`")
        journal.record(db, "words allowed", skill, {"words": len(set(words))})
