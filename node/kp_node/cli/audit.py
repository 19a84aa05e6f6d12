"""What left."""

import sys
from typing import Annotated

import typer

from kp_node.cli.context import open_home
from kp_proto.errors import NotFoundError
from kp_runtime.terminal import JsonOption, new_app, print_fields, print_json, print_table, say

app = new_app("See what left this node.")


@app.command()
def log(context: typer.Context, as_json: JsonOption = False) -> None:
    """List every message that left, oldest first."""
    from kp_node.audit import entries

    db = open_home(context).db
    found = list(entries.read_all(db))
    if as_json:
        print_json(found)
        return
    if not found:
        say("Nothing has left this node.")
        return
    print_table(
        ("Entry", "Time", "Kind", "Skill", "Round", "Destination", "Bytes", "SHA-256"),
        (
            (
                *map(entry.get, ("number", "time", "kind", "skill", "round", "destination", "size")),
                entry["sha256"][:16],
            )
            for entry in found
        ),
    )
    if polls := entries.poll_counts(db):
        say("Counted, not listed: " + ", ".join(f"{count} {kind}" for kind, count in polls.items()))


@app.command()
def show(
    context: typer.Context,
    number: Annotated[int, typer.Argument(help="The entry's number in `audit log`.")],
    raw: Annotated[bool, typer.Option("--raw", help="Write the exact bytes that were sent.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show one entry, and decode the bytes that were sent."""
    from kp_node.audit import entries
    from kp_node.audit.decoding import decode

    entry, body = entries.read(open_home(context).db, number)
    if raw:
        if body is None:
            raise NotFoundError(f"the bytes of entry {number} are no longer kept; its hash is")
        sys.stdout.buffer.write(body)
        return
    content = None if body is None else decode(entry, body)
    if as_json:
        print_json(entry | {"content": content})
        return
    fields: dict[str, object] = {}
    for name, value in (entry | {"content": content or "no longer kept"}).items():
        fields |= {f"{name}.{key}": value[key] for key in value} if isinstance(value, dict) else {name: value}
    print_fields(fields)
