"""A node's folder, and everything that is opened from it."""

import os
import secrets
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from kp_node.base.config import Config
from kp_node.base.keys import Keys, create_keys
from kp_node.store import conversations, facts, journal_checks, skills
from kp_node.store.schema import FORMAT
from kp_node.store.skills import Skills
from kp_proto.checkpoints import Checkpoint, origin_of
from kp_proto.errors import NotFoundError, ValidationError
from kp_proto.identity import identity_of
from kp_proto.merkle import EMPTY_ROOT
from kp_runtime.database import Database
from kp_runtime.files import make_private_folder, write_private
from kp_runtime.settings import read_settings

if TYPE_CHECKING:
    from kp_node.base.encoder import Encoder

CONFIG, DATABASE, KEYS, ENCODER, ANCHOR = "node.toml", "node.db", "keys", "encoder", "ledger.anchor"


class Home:
    """One node. Threads may share it."""

    def __init__(self, path: Path) -> None:
        if not is_initialised(path):
            raise NotFoundError(f"there is no node in {path}: run `kp-node init`, or pass --home")
        self.path = path
        self._config: tuple[bytes, Config] | None = None
        self.db = Database(path / DATABASE, FORMAT)
        if conversations.needs_catching_up(self.db):
            conversations.catch_up(self.db, self.keys)

    @property
    def config(self) -> Config:
        """node.toml as it is now, so that tightening it needs no restart."""
        content = (self.path / CONFIG).read_bytes()
        if self._config is None or self._config[0] != content:
            if any(name.startswith("KP_NODE__PRIVACY") for name in os.environ):
                # The daemon and a command must never disagree about what may leave.
                raise ValidationError(f"[privacy] is set in {CONFIG} alone, not in the environment")
            self._config = content, read_settings(self.path / CONFIG, Config, "KP_NODE")
        return self._config[1]

    def skills(self) -> Skills:
        """The skills as they are now. This changes nothing."""
        return skills.read(self.db, self.config.privacy)

    def apply_policy(self) -> Skills:
        """Tighten what is stored to node.toml and the skills as they are now (promise 2).

        Each entry point calls this once: a command, a request, a task of the daemon. The gate, and whatever
        stores a unit, call it again under the write lock, so that no tightening can come in between.
        """
        return skills.apply_policy(self.db, self.config.privacy)

    @cached_property
    def keys(self) -> Keys:
        return Keys.read(self.path / KEYS)

    @cached_property
    def encoder_id(self) -> str:
        return facts.encoder_id(self.db)

    @cached_property
    def encoder(self) -> "Encoder":
        from kp_node.base.encoder import Encoder

        return Encoder(self.path / ENCODER, self.encoder_id)


def is_initialised(path: Path) -> bool:
    return (path / KEYS).is_dir()


def create_home(path: Path, encoder_source: Path) -> Home:
    """Make a node. The keys appear last and at once, so an interrupted `init` can be run again."""
    make_private_folder(path)
    draft = path / f".draft-{KEYS}"
    create_database(path, encoder_source, draft)
    if not (path / CONFIG).exists():
        write_private(path / CONFIG, (files("kp_node.base") / CONFIG).read_bytes())
    create_keys(draft)
    identity = Keys.read(draft).identity
    empty_ledger = Checkpoint(origin_of(identity_of(identity), secrets.token_hex(8)), 0, EMPTY_ROOT)
    write_private(path / ANCHOR, empty_ledger.signed(identity).encode())
    draft.rename(path / KEYS)
    home = Home(path)
    journal_checks.write_anchor(home.db, home.keys)
    return home


def create_database(path: Path, encoder_source: Path, keys: Path | None = None) -> None:
    from kp_node.base.encoder import install_encoder

    encoder_id = install_encoder(encoder_source, path / ENCODER)
    db = Database(path / DATABASE, FORMAT, create=True, keys=keys)
    facts.set_encoder_id(db, encoder_id)
    db.close()
