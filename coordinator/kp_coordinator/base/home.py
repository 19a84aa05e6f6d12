"""A coordinator's folder: its settings, keys and database."""

import json
from pathlib import Path

from kp_coordinator.base.schema import FORMAT
from kp_coordinator.base.settings import CoordinatorSettings
from kp_proto.errors import NotFoundError, ValidationError
from kp_runtime.database import Database
from kp_runtime.files import daemon_is_running, make_private_folder, write_private
from kp_runtime.settings import read_settings

SETTINGS = "coordinator.toml"
DATABASE = "coordinator.db"
PRESENCE = "online.json"
"""The names of the connected members. A daemon keeps this file for as long as both its ports accept."""


class Home:
    def __init__(self, path: Path) -> None:
        if not (path / SETTINGS).exists():
            raise NotFoundError(f"there is no coordinator in {path}: run `kp-coordinator init`")
        self.path = path
        self.settings = read_settings(path / SETTINGS, CoordinatorSettings, "KP_COORDINATOR")
        self.database = Database(path / DATABASE, FORMAT)

    def online(self) -> list[str] | None:
        """The members connected to the Fleet API, or None when no daemon is serving."""
        try:
            return json.loads((self.path / PRESENCE).read_bytes()) if daemon_is_running(self.path) else None
        except FileNotFoundError:
            return None

    def record_online(self, names: list[str] | None) -> None:
        if names is None:
            (self.path / PRESENCE).unlink(missing_ok=True)
        else:
            write_private(self.path / PRESENCE, json.dumps(names).encode())


def initialise(path: Path, choices: dict[str, object]) -> Home:
    """Make a home, or finish a half-made one. Whatever is already there is kept."""
    from kp_coordinator.base.authority import Authority

    settings = CoordinatorSettings.parse(choices)
    if not (path / SETTINGS).exists():
        make_private_folder(path)
        Authority.create(path)
        Database(path / DATABASE, FORMAT, create=True).close()
        write_private(path / SETTINGS, settings.as_toml().encode())  # last: it marks the home as whole
    home, written = Home(path), read_settings(path / SETTINGS, CoordinatorSettings)
    if changed := [key for key in choices if getattr(settings, key) != getattr(written, key)]:
        raise ValidationError(f"{path / SETTINGS} already exists: edit it to change {', '.join(changed)}")
    Authority(path).certify_server(home.settings.host)
    return home
