"""Importing, checking and editing procedures."""

import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kp_node.cli.context import open_home
from kp_proto.errors import KPError, ValidationError
from kp_runtime.terminal import JsonOption, new_app, print_json, print_table, say, warn

if TYPE_CHECKING:
    from kp_node.home import Home
    from kp_proto.units import ExpertSOP

app = new_app("Turn procedure documents into SOPs that agents can find and follow.")

SopId = Annotated[str, typer.Argument(metavar="ID", help="From `kp-node sop list`.")]
SkillOption = Annotated[str | None, typer.Option(metavar="NAME", help="File the SOP under this skill.")]
VersionOption = Annotated[
    int | None, typer.Option(metavar="N", min=1, max=10**9, help="This version, not the newest.")
]


@app.command("import")
def import_(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="A Word, PDF or Markdown file.")],
    skill: SkillOption = None,
    replace: Annotated[
        str | None, typer.Option(metavar="ID", help="Make it this SOP's next version.")
    ] = None,
    share: Annotated[bool, typer.Option("--share", help="Put it in the review queue.")] = False,
    llm: Annotated[bool, typer.Option("--llm", help="Ask the language model in node.toml.")] = False,
    show_requests: Annotated[
        bool, typer.Option("--show-requests", help="Only print what --llm would send, a request a line.")
    ] = False,
    consent: Annotated[
        str | None, typer.Option(metavar="HASH", help="Let this document go to a hosted model.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Store a document as an SOP. Your agents can find it, and it stays in the organisation."""
    from kp_node.boundary.conditions import ConsentError
    from kp_node.documents.parsers import parse_document
    from kp_node.procedures import library
    from kp_node.procedures.llm.extractor import parcel_of

    home = open_home(context)
    if show_requests:
        parcel = parcel_of(parse_document(file), library.configured_model(home))
        sys.stdout.buffer.writelines(request + b"\n" for request in parcel.requests)
        warn(f"Nothing was sent. These would go to {parcel.url}, and their hash is {parcel.digest}.")
        return
    if consent is not None and not llm:
        raise ValidationError("--consent goes with --llm")
    model = library.ModelUse(library.configured_model(home), consent, _progress) if llm else None
    try:
        id_, change = library.import_document(
            home, file, skill=skill, replaces=replace, model=model, shared=share
        )
    except ConsentError as error:
        if as_json:
            print_json({"error": str(error), "code": error.code, "consent": error.consent})
        raise KPError(
            f"{error}. Add --show-requests to see the bytes, or --consent {error.consent} to send them"
        ) from None
    _show(home, id_, None, as_json, change=change)
    if as_json:
        return
    say()
    if change == "unchanged" and not replace:
        say(f"This document is already stored. `--replace {id_}` extracts it again.")
    else:
        _say_change(home, id_, change)
    if share:
        _say_review(home, id_)


@app.command("list")
def list_(context: typer.Context, as_json: JsonOption = False) -> None:
    """List this organisation's SOPs."""
    from kp_node.store.procedures import listing

    home = open_home(context)
    rows = listing(home.db)
    if as_json:
        print_json(rows)
    elif rows:
        headers = ("Id", "Name", "Version", "Steps", "Skill", "Level", "Visibility")
        print_table(headers, (list(row.values()) for row in rows))
    else:
        say("There are no SOPs. `kp-node sop import FILE` makes one.")


@app.command()
def show(
    context: typer.Context, id_: SopId, version: VersionOption = None, as_json: JsonOption = False
) -> None:
    """Print an SOP's tree, and the warnings of its import."""
    _show(open_home(context), id_, version, as_json)


@app.command()
def export(context: typer.Context, id_: SopId, version: VersionOption = None) -> None:
    """Print an SOP as YAML, to edit and `load`."""
    from kp_node.documents.editing import Form, write_form
    from kp_node.procedures.library import find

    sys.stdout.buffer.write(write_form(Form.of(find(open_home(context), id_, version)[1])).encode())


@app.command()
def load(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(help="An edited export.")],
    as_json: JsonOption = False,
) -> None:
    """Make an edited export the SOP's next version."""
    from kp_node.procedures import library

    home = open_home(context)
    id_, change = library.load(home, file)
    if as_json:
        _show(home, id_, None, as_json, change=change)
    else:
        _say_change(home, id_, change)


@app.command()
def versions(context: typer.Context, id_: SopId, as_json: JsonOption = False) -> None:
    """List an SOP's versions, oldest first."""
    from kp_node.procedures.library import find
    from kp_node.store import procedures

    home = open_home(context)
    found = procedures.versions(home.db, find(home, id_)[0].id)
    if as_json:
        print_json([asdict(version) for version in found])
    elif found:
        rows = ((each.number, each.saved_at, each.made_by, each.file, len(each.warnings)) for each in found)
        print_table(("Version", "Saved", "By", "File", "Warnings"), rows)
    else:
        say("This SOP was not imported, and has not been edited.")


@app.command()
def test(context: typer.Context, id_: SopId, as_json: JsonOption = False) -> None:
    """Run an SOP's test cases against its conditions. The status is 1 unless there are some and all pass."""
    from kp_node.documents.cases import Verdict, run_test_cases
    from kp_node.procedures.library import find

    results = run_test_cases(find(open_home(context), id_)[1])
    if as_json:
        print_json([asdict(result) for result in results])
    elif results:
        print_table(
            ("Case", "Verdict", "Reason"), ((each.index, each.verdict, each.reason) for each in results)
        )
    if not results:
        raise KPError("this SOP has no test cases: `kp-node sop export` shows how to add some")
    if others := sum(result.verdict is not Verdict.PASS for result in results):
        raise KPError(f"{others} of {len(results)} test cases did not pass")


@app.command()
def share(context: typer.Context, id_: SopId, skill: SkillOption = None) -> None:
    """Put an SOP in the review queue. It leaves only once you approve its scrubbed text."""
    from kp_node.procedures import library

    home = open_home(context)
    _say_review(home, library.share(home, id_, skill))


@app.command()
def unshare(context: typer.Context, id_: SopId) -> None:
    """Make an SOP private again, and void its approval."""
    from kp_node.procedures import library

    id_ = library.unshare(open_home(context), id_)
    say(f"{id_} is private. If a version has already left, use `kp-node pool withdraw`.")


def _progress(part: int, parts: int) -> None:
    warn(f"Asking the model for part {part} of {parts}")


def _show(home: "Home", id_: str, number: int | None, as_json: bool, **more: Any) -> None:
    from kp_node.procedures.library import find
    from kp_node.store import procedures

    entry, sop = find(home, id_, number)
    history = procedures.versions(home.db, entry.id)
    version = history[(number or 0) - 1] if history else None
    warnings = version.warnings if version else []
    if as_json:
        about = {
            "id": entry.id,
            "name": sop.name,
            "version": version and version.number,
            "skill": entry.skill,
        }
        privacy = {"privacy_level": entry.privacy_level, "visibility": entry.visibility}
        unit = sop.model_dump(mode="json", exclude_none=True)
        print_json(more | about | privacy | {"warnings": warnings, "unit": unit})
        return
    say(sop.name)
    say(f"{entry.id}, version {version.number} of {len(history)}" if version else entry.id)
    say(f"Level {entry.privacy_level}, visibility {entry.visibility}, skill {entry.skill or 'none'}")
    for line in _tree(sop):
        say(line)
    if warnings:
        say()
    for warning in warnings:
        say(f"Warning: {warning}")


def _tree(sop: "ExpertSOP") -> Iterator[str]:
    for node in sop.decision_tree:
        yield ""
        yield node.step
        if node.instruction != node.step:
            yield from (f"    {line}" for line in node.instruction.split("\n"))
        for name, condition in (node.conditions or {}).items():
            limit = "" if condition.sla_min is None else f" [within {condition.sla_min:,.10g} min]"
            yield f"    ? {name} → {condition.action}{limit}"
        yield from (f"    = {name}: {text}" for name, text in (node.criteria or {}).items())
        yield from (f"    tool {tool.name}: {tool.when}" for tool in node.tool_suggestions or [])


def _say_change(home: "Home", id_: str, change: str) -> None:
    from kp_node.store import procedures

    if change == "unchanged":
        say(f"Nothing differs from {id_} as it is stored.")
        return
    say(f"Stored {id_} as version {procedures.versions(home.db, id_)[-1].number}.")
    names = {row["id"]: row["name"] for row in procedures.listing(home.db)}
    namesake = next((other for other, name in names.items() if other != id_ and name == names[id_]), None)
    if change == "stored" and namesake:
        say(f"{namesake} has the same name. If this revises it: forget {id_}, then use --replace {namesake}.")


def _say_review(home: "Home", id_: str) -> None:
    from kp_node.procedures.library import find
    from kp_node.sharing.review import items_of

    installed = home.skills().require(find(home, id_)[0].skill or "")
    item = next(item for item in items_of(home, installed) if item.source == id_)
    if item.reason == "score":
        say(f"Held back: its quality_score is under {installed.skill.kp.quality_threshold}.")
        say("Check the tree, and raise the score with `kp-node sop export` and `load`.")
    elif item.reason:
        say(f"Held back: {item.reason}")
    else:
        say(f"It is {item.state}: see `kp-node review show {item.id}`.")
