"""The format of node.db. To change it, append a migration."""

from importlib.resources import files

from kp_runtime.database import Format

_MIGRATIONS = sorted((files("kp_node.store") / "migrations").iterdir(), key=lambda file: file.name)

FORMAT = Format(
    application_id=int.from_bytes(b"KPnd", "big"),
    migrations=[file.read_text(encoding="utf-8") for file in _MIGRATIONS],
)
