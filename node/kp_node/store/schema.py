"""The format of node.db. To change it, add the next folder to `migrations/`."""

from importlib.resources import files

from kp_node.store.sealing import seal, unseal
from kp_runtime.database import Format

FORMAT = Format.read(b"KPnd", files("kp_node.store") / "migrations", seal=seal, unseal=unseal)
