"""Starting a skill from logs."""

from pathlib import Path
from typing import Annotated

import typer

from kp_node.cli.encoder import encoder_files
from kp_proto.errors import ValidationError
from kp_runtime.terminal import JsonOption, print_json, print_table, say, warn

_MADE_UP_SHOWN = 8


def draft(
    context: typer.Context,
    logs: Annotated[list[Path], typer.Argument(help="Files or folders, in any format that `ingest` reads.")],
    name: Annotated[str | None, typer.Option(help="The skill's name; by default the first log's.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to write; by default a folder named like it.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a private SKILL.md, and a tools.json with the tools in these logs. The node stores nothing."""
    from kp_node.ingest.loading import ingest
    from kp_node.ingest.scratch import scratch_node
    from kp_node.skills.drafting import draft_tools, private_skill_md
    from kp_node.skills.skill_files import verify_unwritten, write_files
    from kp_node.store import tools
    from kp_proto.names import verify_name

    name = name or logs[0].resolve().name.lstrip(".").partition(".")[0]
    verify_name(name, "a skill's")
    beside = Path(name).name  # a name may hold a slash
    folder = out or Path(f"{beside}-skill" if Path(beside).exists() else beside)
    verify_unwritten(folder)
    with scratch_node(encoder_files(context.obj)) as home:
        rejected = ingest(home, logs, None, warn).rejected
        found = draft_tools(tools.every_trace(home.db))
    if not found.tools:
        raise ValidationError(f"found no tool in {found.traces:,} traces, so nothing was written")
    write_files(folder, private_skill_md(name), found.tools)

    rows = [
        {"name": tool, "calls": calls, "defined": tool in found.defined}
        for tool, calls in found.calls.items()
    ]
    if as_json:
        written = {"name": name, "folder": str(folder), "traces": found.traces, "rejected": rejected}
        print_json(written | {"tools": rows, "made_up": found.made_up, "beyond_limit": found.beyond_limit})
    else:
        source = {True: "in the logs", False: "inferred from calls, with no description"}
        print_table(
            ("Tool", "Calls", "Definition"),
            ((tool, calls, source[tool in found.defined]) for tool, calls in found.calls.items()),
        )
        say()
        if made_up := found.made_up:
            shown = ", ".join(made_up[:_MADE_UP_SHOWN]) + ", …" * (len(made_up) > _MADE_UP_SHOWN)
            say(f"Left out {len(made_up)} names that a model called but no agent had: {shown}")
        if found.beyond_limit:
            say(f"Left out the {found.beyond_limit} least used tools, which are over a skill's limit.")
        say(f"Wrote SKILL.md and tools.json to {folder}, from {found.traces:,} traces. The skill is private.")
        say(f"Read them, then run `kp-node skills add {folder}`.")
    raise typer.Exit(bool(rejected))
