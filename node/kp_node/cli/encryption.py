"""The keys of the database and of backups."""

from kp_node.cli.context import open_home
from kp_runtime.key_commands import encryption_app

app = encryption_app(lambda context: open_home(context, apply_policy=False).db)
