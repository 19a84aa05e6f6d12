"""Make a large home quickly, by copying the rows of the traces that it holds.

    python benchmarks/clone_traces.py HOME --traces 1000000

Each copy has an id, a conversation's budget and a vector of its own, and its original's words and body. So
tables and indexes have their real sizes, but a body still names its original's id.
"""

import argparse
import secrets
import uuid
from pathlib import Path

import numpy as np

from kp_node.home import Home
from kp_node.store import index, units, vectors
from kp_node.store.tokens import indexed_words
from kp_node.store.unit_text import all_text
from kp_runtime.database import Database

NOISE = 3  # of 127, which leaves a copy at a cosine of about 0.999 from its original


def copy_rows(db: Database, table: str, key: str, count: int, offset: int, /, **changed: str) -> None:
    names = [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))]
    values = ", ".join((changed | {key: f"{key} + {offset}"}).get(name, name) for name in names)
    db.execute(
        f"INSERT INTO {table} ({', '.join(names)}) SELECT {values} FROM {table} WHERE {key} <= {count}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--traces", type=int, default=1_000_000)
    parser.add_argument("--originals", type=int, help="Copy only the first so many; by default all.")
    options = parser.parse_args()
    home, noise = Home(options.home), np.random.default_rng(secrets.randbits(32))
    db, stored = home.db, home.db.value("SELECT max(seq) FROM units")
    seqs = range(1, (options.originals or stored) + 1)
    words = [indexed_words(all_text(units.load(db, seq))) for seq in seqs]
    meanings = vectors.read(db, seqs, home.encoder.width)
    db.sql.register_function(lambda: f"kp:trace:{uuid.uuid4()}", name="new_id")
    db.execute("PRAGMA synchronous=OFF")
    db.execute("PRAGMA cache_size=-600000")
    while stored < options.traces:
        with db.transaction(), index.writing(db) as writer:
            for _ in range(10):
                count = min(len(seqs), options.traces - stored)
                budgets = db.value("SELECT max(id) FROM privacy_units")
                used = db.value("SELECT coalesce(max(privacy_unit), 0) FROM units WHERE seq <= ?", (count,))
                copy_rows(db, "privacy_units", "id", used, budgets, key="randomblob(32)")
                own = {"id": "new_id()", "privacy_unit": f"privacy_unit + {budgets}"}
                for table in ("units", "body_keys", "sealed_bodies"):
                    copy_rows(db, table, "seq", count, stored, **own)
                moved = (meanings + noise.integers(-NOISE, NOISE + 1, meanings.shape, np.int16)).clip(
                    -127, 127
                )
                for number, vector in enumerate(moved[:count].astype(np.int8)):
                    writer.put(stored + number + 1, index.SearchTerms(words[number], vector))
                stored += count
        print(stored, flush=True)


if __name__ == "__main__":
    main()
