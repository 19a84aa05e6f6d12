"""The federation that this node has joined."""

from dataclasses import asdict, dataclass, fields

from kp_runtime.database import Database


@dataclass(frozen=True)
class Membership:
    name: str
    host: str
    rpc_port: int
    fleet_port: int
    authority: bytes
    certificate: bytes
    witness: bytes

    @property
    def rpc_address(self) -> str:
        return self._address(self.rpc_port)

    @property
    def fleet_address(self) -> str:
        return self._address(self.fleet_port)

    def _address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"


def read(db: Database) -> Membership | None:
    rows = db.rows(f"SELECT {', '.join(field.name for field in fields(Membership))} FROM membership")
    return Membership(**rows[0]) if rows else None


def save(db: Database, membership: Membership) -> None:
    db.sql.table("membership").insert({"id": 1, **asdict(membership)}, replace=True)
