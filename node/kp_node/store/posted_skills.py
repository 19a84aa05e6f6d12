"""The skills that agents posted, while they wait for the operator."""

from dataclasses import astuple, dataclass

from kp_runtime.database import Database


@dataclass(frozen=True)
class PostedSkill:
    id: str
    agent: str
    name: str
    text: str
    visibility: str
    posted_at: str


def add(db: Database, posted: PostedSkill) -> None:
    db.execute("INSERT INTO posted_skills VALUES (?, ?, ?, ?, ?, ?)", astuple(posted))


def pending(db: Database, agent: str | None = None) -> list[PostedSkill]:
    query = "SELECT * FROM posted_skills WHERE ?1 IS NULL OR agent = ?1 ORDER BY rowid"
    return [PostedSkill(*row) for row in db.execute(query, (agent,)).fetchall()]


def count(db: Database) -> int:
    return int(db.value("SELECT count(*) FROM posted_skills"))


def delete(db: Database, id_: str) -> None:
    db.execute("DELETE FROM posted_skills WHERE id = ?", (id_,))
