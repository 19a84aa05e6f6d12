"""The commands and options for encryption, which are the same in both programs."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kp_proto.errors import ValidationError
from kp_runtime.terminal import say

if TYPE_CHECKING:
    from kp_runtime.database import Database

RecipientsOption = Annotated[
    list[str] | None,
    typer.Option("--to", metavar="RECIPIENT", help="Encrypt to this age or SSH public key too. Repeatable."),
]
IdentityOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The private key of one of the backup's recipients.")
]


def describe_backup(recipients: int) -> str:
    if recipients:
        return "It is encrypted: `restore --identity` needs a recipient's private key."
    return (
        "It holds its own keys, so whoever has the file can read all of it. "
        "`encryption backup-key FILE` encrypts every later backup."
    )


def encryption_app(
    open_database: Callable[[typer.Context], "Database"],
    record: Callable[["Database", str], object] = lambda database, change: None,
) -> typer.Typer:
    app = typer.Typer(help="The keys that encrypt the database and its backups.", no_args_is_help=True)

    @app.command()
    def move_key(
        context: typer.Context,
        credential: Annotated[
            str | None, typer.Option(metavar="NAME", help="A systemd credential that holds a secret.")
        ] = None,
        command: Annotated[
            str | None, typer.Option(metavar="LINE", help="A command that prints a secret. No shell runs it.")
        ] = None,
        file: Annotated[bool, typer.Option("--file", help="Back to a file in keys/.")] = False,
    ) -> None:
        """Make the database's key depend on a secret of 32 bytes or more that is kept outside the home."""
        from kp_runtime import database_key

        try:
            words = tuple(shlex.split(command or ""))
        except ValueError as error:
            raise ValidationError(f"--command: {error}") from None
        if bool(credential) + bool(words) + file != 1:
            raise ValidationError("give one of --credential, --command and --file")
        database, source = open_database(context), None if file else database_key.Source(credential, words)
        database.move_key(source)
        # The command is not recorded, since it may hold a token.
        record(database, f"key moved to a {'file' if file else 'credential' if credential else 'command'}")
        if source is None:
            say("The database's key is a file in keys/.")
            return
        say(f"The database's key now needs {source}.")
        say("Earlier copies of keys/ still open the database, until you run `encryption replace-key`.")

    @app.command()
    def replace_key(context: typer.Context) -> None:
        """Encrypt the database under a new key, with the daemon stopped. It needs room for a second copy."""
        database = open_database(context)
        database.replace_key()
        record(database, "key replaced")
        say("The database has a new key. Earlier backups still restore.")

    @app.command()
    def backup_key(
        context: typer.Context,
        file: Annotated[Path, typer.Argument(help="A new file for the private key, outside the home.")],
    ) -> None:
        """Make an age key, and encrypt every later backup to it."""
        from kp_runtime.recipients import add_recipient

        database = open_database(context)
        recipient = add_recipient(database.keys, file)
        record(database, f"backup recipient {recipient} added")
        say(f"Backups are now encrypted to {recipient}.")
        say(f"Move {file} off this machine and keep it safe: `restore --identity` needs it.")

    return app
