"""Proving what left."""

from pathlib import Path
from typing import Annotated, Any

import typer

from kp_node.audit.periods import period_of
from kp_node.cli.context import open_home, verify_writable
from kp_proto.errors import ValidationError
from kp_runtime.terminal import JsonOption, print_fields, print_json, say

app = typer.Typer()

Since = Annotated[
    str | None, typer.Option(metavar="TIME", help="From this ISO 8601 date or time; UTC by default.")
]
Until = Annotated[
    str | None, typer.Option(metavar="TIME", help="Up to this time, or to the end of this date.")
]

_LABELS = {
    "member": "Member",
    "made_at": "Exported at",
    "first_entry": "First entry",
    "entries": "Entries checked",
    "witnessed": "Cosigned up to entry",
    "receipted": "With a receipt",
    "bytes_kept": "With their bytes kept",
    "conversations_charged": "Conversations charged",
    "journal_entries": "Journal entries checked",
    "node_fingerprint": "Node's fingerprint",
    "witness_fingerprint": "Witness's fingerprint",
}


@app.command()
def verify(
    context: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(help="An export to check, with no home and no network.")
    ] = None,
    online: Annotated[
        bool, typer.Option("--online", help="Also compare with the coordinator's record.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check the ledger, the kept bytes, the budget and the journal, and name the first entry at fault."""
    from kp_node.audit import export, verification

    if file and online:
        raise ValidationError("a file is checked without the network: leave out --online")
    result = (
        export.verify_file(file).to_dict() if file else verification.verify(open_home(context), online=online)
    )
    if as_json:
        print_json(result)
    else:
        _explain(result, exported=file is not None)
    raise typer.Exit(not result["ok"])


@app.command()
def export(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="The file to write.")],
    since: Since = None,
    until: Until = None,
) -> None:
    """Write one signed file for a period, for an auditor. It holds no trace content."""
    from kp_node.audit.export import export
    from kp_node.store import journal

    home = open_home(context)
    verify_writable(home, file)
    period = period_of(since, until)
    count = export(home, file, *period)
    journal.record(home.db, "ledger exported", "signed export", {"since": period[0], "until": period[1]})
    say(f"Wrote {count} entries to {file}. `kp-node audit verify FILE` checks it on any machine.")


@app.command()
def resolve(context: typer.Context) -> None:
    """Share again after a lost or damaged ledger. The break is listed, and older traces count as spent."""
    from kp_node.audit.resolving import resolve

    if resolve(context.obj):
        say("The ledger has a new epoch. Conversations from before now will not be shared; new ones will.")
    else:
        say("The journal goes on from here. Its fault stays on record.")


def _explain(result: dict[str, Any], *, exported: bool) -> None:
    where = f" from entry {result['first_fault']}" if result["first_fault"] else ""
    say("The record is intact." if result["ok"] else f"The record is at fault{where}.")
    print_fields({label: result[key] for key, label in _LABELS.items() if result.get(key) is not None})
    for fault in result["faults"]:
        say(f"Fault at entry {fault['entry']}: {fault['message']}")
    if result.get("journal_fault"):
        say(f"Fault: {result['journal_fault']}")
    for notice in result["notices"]:
        say(f"Note: {notice}")
    if result.get("stopped"):
        say(f"Note: {result['stopped']}")
    if exported:
        say("Compare both fingerprints with those that the node's and the coordinator's operators give you.")
