"""Time verifying, exporting and reading a large ledger.

    python benchmarks/ledger.py HOME [--entries 1000000] [--traces 100000]

If HOME is missing, it is made and given a year of cycles and pool messages. The traces, rosters, charges,
hashes and signatures are real. To keep it to minutes, entries are written in bulk rather than through the
gate, a key made here stands in for the witness, and only the last cycles have their bytes.
"""

import argparse
import hashlib
import json
import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import kp_runtime.telemetry  # noqa: F401
from kp_node.audit import decoding, entries, lines, states
from kp_node.audit.selection import Filter
from kp_node.boundary import anchor, budget, ledger
from kp_node.boundary.accounting import lifetime_rho
from kp_node.boundary.budget import Channel, Roster
from kp_node.boundary.encoder_download import locate_encoder
from kp_node.home import Home, create_home, is_initialised
from kp_node.ingest import arrivals
from kp_node.intake.files import unit_of
from kp_node.store import membership, skills
from kp_proto import checkpoints, cycle, merkle
from kp_proto.clock import timestamp
from kp_proto.identity import identity_of
from kp_proto.wire import pool_pb2
from kp_proto.wire.cycle_pb2 import MaskedUpdate, Reply, SignedKey
from kp_proto.wire.witness_pb2 import Receipt

ROUNDS, UPDATE_BYTES, CYCLES_KEPT, CYCLES_PER_RELEASE, BATCH = 40, 144_000, 3, 100, 500
TRAINED, POOLED = ("support", "claims", "billing"), "onboarding"
TOOLS = ("lookup", "refund", "escalate")


def report(name: str, **figures: float) -> None:
    print(json.dumps({"name": name} | {key: round(value, 2) for key, value in figures.items()}), flush=True)


def store_traces(home: Home, skill: str, level: str, count: int) -> list[int]:
    """Install a skill with this many conversations, and return their privacy units."""
    text = f"""---\nname: {skill}\ndescription: Helps with {skill}\nallowed-tools: {" ".join(TOOLS)}
kp: {{knowledge_capture: true, privacy_level: {level}, visibility: network}}\n---\n"""
    skills.install(home.db, home.config.privacy, [text])
    for start in range(0, count, BATCH):
        logs = (chat_log(f"{skill}-{number}", number) for number in range(start, min(start + BATCH, count)))
        arrivals.add(home, [unit_of(log) for log in logs], skill)
    return [unit for (unit,) in home.db.execute("SELECT privacy_unit FROM units WHERE skill = ?", (skill,))]


def chat_log(id_: str, number: int) -> dict[str, object]:
    call = {"id": "1", "type": "function", "function": {"name": TOOLS[number % 3], "arguments": "{}"}}
    messages = [
        {"role": "user", "content": f"Please look into order {number}"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "done"},
    ]
    return {"id": id_, "success": number % 5 > 0, "messages": messages}


def pushed(reply: Reply) -> bytes:
    from flwr.app import ConfigRecord, RecordDict
    from flwr.common.serde import recorddict_to_proto
    from flwr.proto.fleet_pb2 import PushMessagesRequest

    content = RecordDict({cycle.RECORD: ConfigRecord({cycle.FIELD: reply.SerializeToString()})})
    request = PushMessagesRequest()
    request.messages_list.add(content=recorddict_to_proto(content)).metadata.message_type = "train"
    return request.SerializeToString()


class History:
    """Writes what the gate and the witness would have."""

    def __init__(self, home: Home, size: int) -> None:
        self.home, self.db, self.frontier = home, home.db, merkle.Frontier()
        self.witness, self.origin = Ed25519PrivateKey.generate(), anchor.read(home).origin
        self.joined = membership.Membership("org", "127.0.0.1", 1, 2, b"", b"", identity_of(self.witness))
        membership.save(self.db, self.joined)
        self.policies = {name: entry.policy.settings() for name, entry in home.skills().installed.items()}
        self.now, self.step = datetime.now(UTC) - timedelta(days=365), timedelta(days=365) / size
        self.receipt = Receipt()

    def append(self, facts: Mapping[str, object], size: int, body: bytes | None = None) -> None:
        number, self.now = self.frontier.size + 1, self.now + self.step
        digest, now = hashlib.sha256(body).digest() if body else secrets.token_bytes(32), timestamp(self.now)
        entry = {"number": number, "salt": secrets.token_hex(16), "time": now, **facts}
        entry |= {"size": len(body) if body else size, "sha256": digest.hex()}
        text = json.dumps(entry, separators=(",", ":"))
        self.db.execute("INSERT INTO ledger (number, entry) VALUES (?, ?)", (number, text))
        if body:
            self.db.execute("INSERT INTO ledger_bytes VALUES (?, ?)", (number, body))
        for height, value in enumerate(self.frontier.append(merkle.leaf_hash(text.encode()))):
            self.db.execute(
                "INSERT INTO ledger_tree VALUES (?, ?, ?)", (height, (number - 1) >> height, value)
            )
        self.receipt.messages.add(sha256=digest, time=now)

    def charge(self, units: list[int], channel: Channel, skill: str, rounds: int) -> dict[str, object]:
        query = "SELECT id, revision FROM privacy_units WHERE id IN (SELECT value FROM json_each(?))"
        roster = Roster(dict(self.db.execute(query, (json.dumps(units),))))
        rho = lifetime_rho(self.policies[skill]["epsilon"], self.policies[skill]["delta"]) // rounds
        budget.charge(self.db, roster, channel, skill, rho * rounds)
        return {"rho": rho, "units": len(units), "commitment": roster.commitment}

    def train(self, skill: str, units: list[int], keep: bool) -> None:
        sent: dict[str, object] = {"destination": self.joined.fleet_address, "kind": "cycle_key"}
        sent |= {
            "skill": skill,
            "policy": self.policies[skill],
            "cycle": secrets.token_hex(16),
            "rounds": ROUNDS,
        }
        key = SignedKey(identity=identity_of(self.home.keys.identity), key=secrets.token_bytes(32))
        self.append(sent, 480, pushed(Reply(key=key)) if keep else None)
        charge = self.charge(units, Channel.GRADIENT, skill, ROUNDS)
        for number in range(1, ROUNDS + 1):
            facts = {"kind": "gradient", "round": number, "cohort": 10, "noise_sources": 9, "charge": charge}
            update = MaskedUpdate(values=secrets.token_bytes(UPDATE_BYTES * keep))
            self.append(sent | facts, UPDATE_BYTES, pushed(Reply(update=update)) if keep else None)

    def release(self, units: list[int]) -> None:
        facts = {"destination": self.joined.rpc_address, "kind": "patterns", "skill": POOLED}
        charge = self.charge(units, Channel.PATTERN, POOLED, 1)
        self.append({**facts, "policy": self.policies[POOLED], "patterns": 3, "charge": charge}, 160)

    def vote(self) -> None:
        ballot = pool_pb2.Ballot(entry_id=f"kp:pattern:{secrets.token_hex(16)}", valid=True)
        facts = {"destination": self.joined.rpc_address, "kind": "vote", "entry": ballot.entry_id}
        self.append({**facts, "valid": True}, 0, ballot.SerializeToString())

    def cosign(self) -> None:
        size = self.frontier.size
        note = checkpoints.Checkpoint(self.origin, size, self.frontier.root()).signed(self.home.keys.identity)
        note = checkpoints.cosign(note, self.witness, int(self.now.timestamp()))
        self.db.execute("INSERT INTO checkpoints VALUES (?, ?, ?)", (size, self.origin, note))
        self.receipt.identity, self.receipt.last = identity_of(self.home.keys.identity), size
        checkpoints.sign_receipt(self.receipt, self.witness)
        self.db.execute("INSERT INTO receipts VALUES (?, ?)", (size, self.receipt.SerializeToString()))
        self.receipt = Receipt()


def build(path: Path, size: int, traces: int) -> None:
    home = create_home(path, locate_encoder())
    for pragma in ("synchronous=OFF", "cache_size=-500000"):
        home.db.execute(f"PRAGMA {pragma}")
    units = {skill: store_traces(home, skill, "federated", traces // 4) for skill in TRAINED}
    pooled = store_traces(home, POOLED, "aggregated", traces // 4)
    history = History(home, size)
    cycles = int(size / (ROUNDS + 1 + 1 / CYCLES_PER_RELEASE)) - 1
    with home.db.transaction():
        for number in range(cycles):
            turn, skill = number // len(TRAINED), TRAINED[number % len(TRAINED)]
            if number % CYCLES_PER_RELEASE == 0:
                history.release(pooled[number // CYCLES_PER_RELEASE :: cycles // CYCLES_PER_RELEASE + 1])
            history.train(
                skill, units[skill][turn :: cycles // len(TRAINED) + 1], cycles - number <= CYCLES_KEPT
            )
            history.cosign()
        for _ in range(size - history.frontier.size):
            history.vote()
            history.cosign()
    anchor.advance(home)
    home.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    home.db.close()


def time_command(name: str, home: Path, *arguments: str) -> None:
    command = [str(Path(sys.executable).with_name("kp-node")), "--home", str(home), "audit", *arguments]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    seconds, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    report(name, seconds=seconds, cpu_seconds=cpu, peak_mb=usage.ru_maxrss / 1024)


def time_query(name: str, call: Callable[[], object]) -> None:
    call()
    walls, cpus = [], []
    for _ in range(9):
        wall, cpu = time.perf_counter(), time.process_time()
        call()
        walls.append(1000 * (time.perf_counter() - wall))
        cpus.append(1000 * (time.process_time() - cpu))
    report(name, median_ms=statistics.median(walls), cpu_ms=statistics.median(cpus))


def time_queries(home: Home) -> None:
    from kp_node.audit.unit_history import history_of

    db, size = home.db, ledger.size(home.db)
    middle = entries.read(db, size // 2)[0]["time"]
    filters = {
        "page": Filter(),
        "page of a skill": Filter(skill=TRAINED[1]),
        "page of a rare kind": Filter(kind="patterns"),
        "page with no match": Filter(kind="gradient", skill=POOLED),
        "page of a period": Filter(until=middle, destination="127.0.0.1"),
    }
    for name, wanted in filters.items():
        time_query(name, partial(lines.page, db, wanted))
    time_query("page from a cursor", partial(lines.page, db, Filter(), before=size // 3))
    kept = db.value("SELECT min(number) + 1 FROM ledger_bytes")
    time_query("one entry", partial(decoding.detail, db, kept))
    time_query("totals", partial(entries.totals, db))
    time_query("epsilon spent", partial(entries.epsilon_spent, db))
    time_query("one conversation", partial(history_of, home, f"{TRAINED[0]}-7"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=Path)
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--traces", type=int, default=100_000)
    options = parser.parse_args()
    if not is_initialised(options.home):
        # A child's peak memory starts from its parent's, so the building is done in a process of its own.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(build, options.home, options.entries, options.traces).result()
    home = Home(options.home)
    states.index_receipts(home.db)
    report("ledger", entries=ledger.size(home.db), database_mb=home.db.path.stat().st_size / 1e6)
    with tempfile.TemporaryDirectory() as folder:
        time_command("verify", home.path, "verify")
        time_command("export", home.path, "export", f"{folder}/export")
        time_command("verify FILE", home.path, "verify", f"{folder}/export")
        time_command("log", home.path, "log")
        time_command("log --json", home.path, "log", "--json")
        time_command("log --csv", home.path, "log", "--csv")
        time_command("report", home.path, "report", f"{folder}/report.html")
    time_queries(home)


if __name__ == "__main__":
    main()
