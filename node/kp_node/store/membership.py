"""The federation that this node has joined."""

from dataclasses import asdict, dataclass, fields

from cryptography import x509
from cryptography.hazmat.primitives.hashes import SHA256

from kp_runtime.database import Database


@dataclass(frozen=True)
class Membership:
    name: str
    host: str
    rpc_port: int
    fleet_port: int
    authority: bytes
    """PEM. It holds two certificates while the coordinator replaces its own, the new one last."""
    certificate: bytes
    witness: bytes

    @property
    def rpc_address(self) -> str:
        return self._address(self.rpc_port)

    @property
    def fleet_address(self) -> str:
        return self._address(self.fleet_port)

    @property
    def authority_fingerprints(self) -> list[str]:
        certificates = x509.load_pem_x509_certificates(self.authority)
        return [certificate.fingerprint(SHA256()).hex() for certificate in certificates]

    def _address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


def read(db: Database) -> Membership | None:
    rows = db.rows(f"SELECT {', '.join(field.name for field in fields(Membership))} FROM membership")
    return Membership(**rows[0]) if rows else None


def save(db: Database, membership: Membership) -> None:
    db.sql.table("membership").insert({"id": 1, **asdict(membership)}, replace=True)
    _keep_witness_key(db)


def update(db: Database, **changes: object) -> None:
    """Change these fields alone, so that the daemon and a command cannot undo each other's changes."""
    with db.transaction():
        db.execute(f"UPDATE membership SET {', '.join(f'{name} = :{name}' for name in changes)}", changes)
        _keep_witness_key(db)


def end(db: Database) -> None:
    """Forget the federation, and drop the messages that were admitted for it alone."""
    db.execute("DELETE FROM membership")
    db.execute("DELETE FROM outbox")


def witness_keys(db: Database) -> list[bytes]:
    """Every key that has witnessed this ledger, the latest first."""
    return [key for (key,) in db.execute("SELECT key FROM witness_keys ORDER BY rowid DESC")]


def _keep_witness_key(db: Database) -> None:
    db.execute("INSERT OR REPLACE INTO witness_keys SELECT witness FROM membership")
