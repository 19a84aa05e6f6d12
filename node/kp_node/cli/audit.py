"""What left."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kp_node.audit.periods import period_of
from kp_node.cli import audit_proofs
from kp_node.cli.audit_proofs import Since, Until
from kp_node.cli.context import open_home, verify_writable
from kp_proto.errors import ValidationError
from kp_runtime.terminal import JsonOption, new_app, plain, print_fields, print_json, print_table, say, warn

if TYPE_CHECKING:
    from kp_node.audit.lines import Line

app = new_app("See and prove what left this node.")
app.add_typer(audit_proofs.app)


@app.command()
def log(
    context: typer.Context,
    since: Since = None,
    until: Until = None,
    skill: Annotated[str | None, typer.Option(metavar="NAME", help="Only this skill's.")] = None,
    kind: Annotated[str | None, typer.Option(metavar="NAME", help="Such as gradient or patterns.")] = None,
    destination: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Only to an address that holds this text.")
    ] = None,
    unfold: Annotated[bool, typer.Option("--unfold", help="A line for each message of a cycle.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=10**6, help="The table shows this many lines.")] = 100,
    before: Annotated[int | None, typer.Option(metavar="N", help="The table ends before this entry.")] = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print every matching entry as CSV.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List what left, oldest first. The table has the latest lines; --csv and --json have every entry."""
    from kp_node.audit import entries, lines, streams, wording
    from kp_node.audit.selection import Filter
    from kp_node.audit.verdicts import fault_of
    from kp_node.store import facts

    if as_csv and as_json:
        raise ValidationError("give either --csv or --json")
    db = open_home(context).db
    kind, skill = kind and kind.strip().lower(), skill and skill.strip()
    if kind and kind not in wording.KINDS:
        raise ValidationError(f"{kind!r} is not a kind: choose from {', '.join(wording.KINDS)}")
    wanted = Filter(*period_of(since, until), skill, kind, destination and destination.strip())
    if (verified := facts.read(db, "verification")) and not verified["ok"]:
        warn(f"warning: `audit verify` found that {fault_of(verified)}")
    if as_csv or as_json:
        (streams.write_csv if as_csv else streams.write_json)(db, wanted, sys.stdout)
        return
    page, everything = lines.page(db, wanted, before=before, limit=limit, fold=not unfold), wanted == Filter()
    if page.lines:
        _print_lines(page.lines[::-1])
    else:
        say("The ledger lists nothing." if everything and before is None else "No entry matches.")
    if page.older:
        say(f"There are older lines: add --before {page.older}, or raise --limit.")
    if everything and (polls := entries.poll_counts(db)):
        say("Counted, not listed: " + ", ".join(f"{count} {name}" for name, count in polls.items()))


@app.command()
def show(
    context: typer.Context,
    number: Annotated[int, typer.Argument(help="The entry's number in `audit log`.")],
    raw: Annotated[bool, typer.Option("--raw", help="Write the exact bytes that were sent.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Decode the bytes of one entry, check them against its hash, and say what they can reveal."""
    from kp_node.audit import decoding, wording
    from kp_node.audit.states import State

    db = open_home(context).db
    if raw:
        sys.stdout.buffer.write(decoding.exact_bytes(db, number))
        return
    detail = decoding.detail(db, number)
    line = detail.line
    if as_json:
        told = {name: value for name, value in asdict(detail).items() if name not in ("entry", "line")}
        standing = {"what": line.what, "epsilon": line.epsilon, "state": line.state, "cause": line.cause}
        print_json(detail.entry | standing | told)
    else:
        say(f"Entry {number}: {line.what}")
        fields = {
            "Time (UTC)": wording.time_of(line.time),
            "Sent to": line.destination,
            "Size": wording.size_of(line.size),
            "Cost": line.conversations is not None
            and f"ε {line.cost} for each of {wording.counted(line.conversations, 'conversation')}",
            "State": f"{line.state}. {wording.STATES[line.state]}",
            "Cause": line.cause,
            "Exact bytes": wording.KEPT_BYTES[detail.bytes_match],
            "Reveals": detail.reveals,
            "Does not reveal": detail.conceals,
        }
        print_fields({label: value for label, value in fields.items() if value})
        for title, value in (("The bytes hold", detail.content), ("The entry says", detail.entry)):
            if value:
                say()
                say(f"{title}:")
                print_fields(dict(_flattened("", value)))
    raise typer.Exit(line.state is State.AT_FAULT)


@app.command()
def unit(
    context: typer.Context,
    id_: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="The id of a conversation, a chat log, a trace or a unit."),
    ] = None,
    subject: Annotated[
        str | None, typer.Option(metavar="ID", help="All the conversations about this person.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Say whether a conversation or a unit affected anything that left, when, and at what ε."""
    from kp_node.audit.unit_history import history_of, history_of_subject
    from kp_node.audit.wording import cost_of

    if id_ is not None and subject is None:
        history = history_of(open_home(context), id_)
    elif subject is not None and id_ is None:
        history = history_of_subject(open_home(context), subject)
    else:
        raise ValidationError("give either an ID or --subject")
    if as_json:
        print_json(asdict(history))
        return
    say(history.answer)
    if history.lines:
        _print_lines(history.lines)
    if history.epsilon_limit:
        spent = cost_of(history.epsilon_spent or 0)
        say(f"It has spent ε {spent} of its lifetime limit of {history.epsilon_limit:g}.")
    for note in history.notes:
        say(note)


@app.command()
def journal(
    context: typer.Context,
    since: Since = None,
    until: Until = None,
    unit_id: Annotated[
        str | None, typer.Option("--unit", metavar="ID", help="Only the reads of this unit.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """List who did what, oldest first: policies, approvals, erasures, keys, peers, reads and exports."""
    from kp_node.audit.wording import time_of
    from kp_node.store.journal import newest_first, pseudonym

    home = open_home(context)
    subject = unit_id and pseudonym(home.keys, unit_id)
    found = list(newest_first(home.db, *period_of(since, until), subject=subject))[::-1]
    if as_json:
        print_json([entry.to_dict() for entry in found])
    elif found:
        rows = (
            (time_of(each.time), each.actor, each.event, each.subject, each.particulars) for each in found
        )
        print_table(("Time (UTC)", "Who", "Event", "Subject", "Details"), rows)
    else:
        say("The journal has nothing for this period.")


@app.command()
def report(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="The HTML file to write.")],
    since: Since = None,
    until: Until = None,
) -> None:
    """Verify the ledger, and write a printable report of a period. It holds no trace content."""
    from kp_node.audit.report import write_report

    home = open_home(context)
    verify_writable(home, file)
    intact = write_report(home, file, *period_of(since, until))
    say(f"Wrote {file}. The record is {'intact' if intact else 'at fault: see `kp-node audit verify`'}.")
    raise typer.Exit(not intact)


def _print_lines(lines: Sequence["Line"]) -> None:
    from kp_node.audit.wording import size_of, time_of

    print_table(
        ("Entry", "Time (UTC)", "What left", "Skill", "To", "Size", "ε", "State"),
        (
            (
                *(line.numbers, time_of(line.time), line.what, line.skill, line.destination),
                *(size_of(line.size), line.cost, line.state),
            )
            for line in lines
        ),
    )


def _flattened(path: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _flattened(f"{path}.{plain(key)}" if path else f"  {plain(key)}", item)
    else:
        yield path, value
