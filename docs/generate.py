"""Writes the pages that follow from the code, and the coordinator's sample settings. Run by `make docs`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click
import typer

from kp_coordinator.base.settings import CoordinatorSettings
from kp_coordinator.cli import app as coordinator
from kp_node.cli import app as node
from kp_proto import limits

_COMMANDS_INTRODUCTION = """# Commands

Both programs take `--home DIR` before the command. Without it they use `KP_NODE_HOME` or
`KP_COORDINATOR_HOME`, and then `~/.kp-node` or `~/.kp-coordinator`. With `--json`, standard output holds
JSON alone. No command prompts. An error is one line on standard error and status 1; `KP_VERBOSE=1` adds its
traceback.
"""
_TIME_UNITS = {"MS": " ms", "SECONDS": " s", "MINUTES": " min", "HOURS": " h"}


def commands() -> str:
    parts = [_COMMANDS_INTRODUCTION]
    for name, app in (("kp-node", node), ("kp-coordinator", coordinator)):
        parts += [f"## {name}\n", *_sections(name, typer.main.get_command(app))]
    return "\n".join(parts)


def limit_table() -> str:
    lines = ["# Limits", "", "Input past a limit is refused, unless its row says what is kept."]
    for line in inspect.getsource(limits).splitlines():
        if line.startswith("# "):
            lines += ["", f"## {line[2:]}", "", "| What | Limit |", "|---|---|"]
        elif found := re.fullmatch(r"(\w+) = .+?  # (.+)", line):
            lines.append(f"| {found[2]} | {_with_unit(found[1])} |")
    return "\n".join(lines) + "\n"


def _with_unit(name: str) -> str:
    value, words = getattr(limits, name), name.split("_")
    if "BYTES" in words or "MEMORY" in words:
        return f"{value / limits.MIB:,g} MiB" if value >= limits.MIB else f"{value / limits.KIB:g} KiB"
    return f"{value:,}".removesuffix(".0") + _TIME_UNITS.get(words[-1], "")


def _sections(path: str, command: click.Command) -> Iterator[str]:
    is_group = isinstance(command, click.Group)
    if " " in path and (not is_group or command.invoke_without_command):
        context = click.Context(command)
        records = [record for param in command.params if (record := param.get_help_record(context))]
        rows = "".join(f"| `{_cell(name)}` | {_cell(meaning)} |\n" for name, meaning in records)
        table = f"\n| Argument | Meaning |\n|---|---|\n{rows}" if rows else ""
        yield f"### `{path}`\n\n{inspect.cleandoc(command.help or '')}\n{table}"
    for name, child in command.commands.items() if is_group else ():
        yield from _sections(f"{path} {name}", child)


def _cell(text: str) -> str:
    return " ".join(text.replace("|", "\\|").split())


PAGES = {
    "commands.md": commands,
    "limits.md": limit_table,
    "../configs/coordinator.toml": CoordinatorSettings().as_toml,
}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (Path(__file__).parent / page).write_text(write(), encoding="utf-8")
