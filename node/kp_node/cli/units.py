"""Finding, exporting and erasing stored units."""

import json
import re
import sys
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Annotated, Literal, TypeVar

import typer

from kp_node.cli.context import open_home
from kp_proto.errors import KPError, NotFoundError, ValidationError
from kp_runtime.terminal import JsonOption, print_json, print_table, say

app = typer.Typer()

Text = TypeVar("Text", bound=str | None)

_TITLE_LENGTH = 70
_HOURS = {"h": 1, "hour": 1, "d": 24, "day": 24, "w": 168, "week": 168, "y": 8760, "year": 8760}


@app.command()
def export(
    context: typer.Context,
    skill: Annotated[str | None, typer.Option(metavar="NAME", help="Only this skill's units.")] = None,
    hand_over: Annotated[
        bool,
        typer.Option(
            "--hand-over",
            help="Move the unused privacy budgets to the one node that loads this export.",
        ),
    ] = False,
) -> None:
    """Print the stored units as JSON Lines, which `ingest` reads. On another node they count as spent."""
    from kp_node.store import exports, journal

    home = open_home(context)
    budgets = exports.give_up_budgets(home.db, home.keys, _typed(skill)) if hand_over else {}
    detail = {"budgets_handed_over": len(budgets)} if hand_over else {}
    journal.record(home.db, "units exported", _typed(skill) or "every skill", detail)
    lines = exports.export(home.db, skill, budgets)
    sys.stdout.buffer.writelines(f"{text}\n".encode() for text in lines)


@app.command()
def search(
    context: typer.Context,
    text: Annotated[
        str, typer.Argument(help="What to look for. With none, the newest units are listed.")
    ] = "",
    mode: Annotated[Literal["both", "words", "meaning"], typer.Option(help="How to match.")] = "both",
    skill: Annotated[str | None, typer.Option(metavar="NAME", help="Only this skill's units.")] = None,
    domain: Annotated[str | None, typer.Option(metavar="NAME", help="Only this task domain.")] = None,
    types: Annotated[
        list[str] | None, typer.Option("--type", help="ReasoningTrace, ToolCallPattern or ExpertSOP.")
    ] = None,
    min_quality: Annotated[float | None, typer.Option(help="The lowest quality score, from 0 to 1.")] = None,
    limit: Annotated[int, typer.Option(help="How many units to show.")] = 20,
    offset: Annotated[int, typer.Option(help="How many units to skip.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Find stored units by their words and their meaning."""
    from kp_node.search import Query, search
    from kp_node.store import journal

    query = Query(_typed(text), mode, _typed(domain), types or (), _typed(skill), min_quality, limit, offset)
    home = open_home(context)
    page = search(home, None, query)
    journal.record(home.db, "units searched", query.skill or "every skill", {"shown": len(page.entries)})
    found = [json.loads(entry.json) for entry in page.entries]
    if as_json:
        print_json({"data": found, "total": page.total, "offset": offset, "limit": limit})
        return
    rows = []
    for entry, unit in zip(page.entries, found, strict=True):
        title = " ".join((unit.get("name") or unit["task"]["objective"]).split())[:_TITLE_LENGTH]
        rows.append((entry.id, entry.skill, f"{unit['metadata']['quality_score']:.2f}", title))
    if rows:
        print_table(("ID", "SKILL", "QUALITY", "TASK"), rows)
    say(f"{len(rows)} of {page.total} units")


@app.command()
def forget(
    context: typer.Context,
    id_: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="A unit's id, or the id that a chat log was loaded with."),
    ] = None,
    conversation: Annotated[str | None, typer.Option(metavar="ID", help="A conversation's traces.")] = None,
    subject: Annotated[
        str | None, typer.Option(metavar="ID", help="All the conversations about this person.")
    ] = None,
    agent: Annotated[str | None, typer.Option(metavar="NAME", help="An agent's units.")] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="Units stored for longer than this: 12h, 90d, 8w or 1y.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Erase units for good, with everything derived from them. With several options, all must hold."""
    from kp_node.erasure import forgetting
    from kp_node.store import api_keys, journal, reserve, residue, units
    from kp_runtime.replacing import replaced_folders

    before = None if older_than is None else _ago(older_than)
    id_, conversation, agent = _typed(id_), _typed(conversation), _typed(agent)
    agent = agent and api_keys.agent_id(agent)
    reserve.release_if_short(context.obj)
    home = open_home(context)
    if id_ is not None and conversation is not None:
        raise ValidationError("give either an ID or --conversation")
    recorded, unfinished = journal.size(home.db), residue.remains(home.db)
    erase = partial(forgetting.delete, home, subject_id=_typed(subject), agent=agent, before=before)
    if id_ and not id_.startswith(("kp:trace:", "kp:pattern:", "kp:sop:")):
        # A chat log's id is its conversation id, unless it names another.
        count = sum(erase(unit_id=unit_id) for unit_id in units.from_log(home.db, id_))
        count += erase(conversation_id=id_)
    else:
        count = erase(unit_id=id_, conversation_id=conversation)
    obstacle, replaced = residue.wipe(home.db), replaced_folders(home.path)
    complete = not obstacle and not replaced
    if (id_ or conversation or subject) and journal.size(home.db) == recorded and not unfinished:
        raise NotFoundError("nothing is stored under that id: `kp-node search` shows each unit's id")
    if as_json:
        print_json({"erased": count, "complete": complete})
    else:
        say(f"Erased {count} unit{'' if count == 1 else 's'}.")
    if replaced:
        raise KPError(f"{replaced[0]} holds the node's files from before a restore: delete it to finish")
    if obstacle:
        raise KPError(obstacle)


def _ago(age: str) -> datetime:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) *([a-z]+?)s?", age.strip().lower())
    hours = float(found[1]) * _HOURS[found[2]] if found and found[2] in _HOURS else None
    if hours is None or hours > 100 * _HOURS["year"]:
        raise ValidationError("--older-than takes a number and its unit, up to 100 years: 12h, 90d, 8w or 1y")
    return datetime.now(UTC) - timedelta(hours=hours)


def _typed(argument: Text) -> Text:
    if argument and re.search("[\ud800-\udfff]", str(argument)):
        raise ValidationError("an argument is not UTF-8: check the terminal's encoding")
    return argument
