"""What the two command lines print. Users' text stays text: it is never markup or an escape sequence."""

import json
import logging
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Annotated

import typer
import typer.core

from kp_proto.clock import timestamp
from kp_proto.errors import KPError, ValidationError
from kp_runtime.sqlite import sqlite3

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON alone.")]


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        from kp_proto.identity import PROTOCOL

        say(f"{version('kp-node')} (protocol {PROTOCOL})")
        raise typer.Exit


VersionOption = Annotated[
    bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
]

_CONTROLS = (*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {code: ascii(chr(code))[1:-1] for code in (*_CONTROLS, *range(0xD800, 0xE000))}


def plain(value: object) -> str:
    """One line of text, with control characters spelled out."""
    return "" if value is None else str(value).translate(_ESCAPES)


def say(line: object = "") -> None:
    print(plain(line))


def warn(line: object) -> None:
    print(plain(line), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never wrapped or cut, so that a fingerprint can be copied or piped."""
    from rich.cells import cell_len

    lines = [[plain(cell) for cell in row] for row in (headers, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        typer.secho("  ".join(cells).rstrip(), bold=number == 0)


def print_fields(fields: Mapping[str, object]) -> None:
    width = max(map(len, fields))
    for name, value in fields.items():
        say(f"{name:<{width}}  {plain(value)}")


def new_app(summary: str) -> typer.Typer:
    typer.core.HAS_RICH = False  # or plain help shows "\[required]", escaped for a markup that is off
    # Typer's own tracebacks show local variables, which may hold keys or customer data.
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def run(app: typer.Typer) -> None:
    """Run a command line. An expected failure is one line and status 1; KP_VERBOSE=1 gives its traceback."""
    os.umask(0o077)
    try:
        app()
    except (KPError, OSError, sqlite3.OperationalError) as error:
        if os.environ.get("KP_VERBOSE"):
            raise
        if isinstance(error, OSError) and error.filename:
            warn(f"error: {error.filename}: {error.strerror}")
        else:
            warn(f"error: {error}")
        sys.exit(1)


class _PlainFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        return plain(super().formatMessage(record))


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = {
            "time": timestamp(datetime.fromtimestamp(record.created, UTC)),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        event |= getattr(record, "fields", {})
        if record.exc_info:
            event["traceback"] = self.formatException(record.exc_info)
        return json.dumps(event)


def start_logging() -> None:
    """Send a daemon's log to standard error: our own events, and only warnings from libraries.

    A terminal gets text and anything else JSON lines, unless KP_LOG_FORMAT says otherwise.
    """
    formats = {"text": _PlainFormatter("%(asctime)s %(levelname)s %(message)s"), "json": _JsonFormatter()}
    chosen = os.environ.get("KP_LOG_FORMAT") or ("text" if sys.stderr.isatty() else "json")
    if chosen not in formats:
        raise ValidationError("KP_LOG_FORMAT is text or json")
    handler = logging.StreamHandler()
    handler.setFormatter(formats[chosen])
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in ("kp_node", "kp_coordinator"):
        logging.getLogger(package).setLevel(logging.INFO)
