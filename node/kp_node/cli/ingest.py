"""Loading files into the node."""

import gc
import os
import signal
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kp_node.cli.context import open_home
from kp_node.cli.tools import warn_of_readiness
from kp_proto.errors import ValidationError
from kp_runtime.terminal import JsonOption, print_json, say, warn

if TYPE_CHECKING:
    from kp_node.ingest.loading import Load

app = typer.Typer()

_FILES = (
    "Chat logs, coding sessions, exported traces or KP units: files, gzipped or not, folders, "
    "or - for standard input."
)
_FOLLOW = "Keep reading the files and folders as they grow, until Ctrl-C."
_INTERRUPTED = 130
_SHOWN_NAMES = 3


@app.command()
def ingest(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help=_FILES, readable=False)],
    skill: Annotated[str | None, typer.Option(metavar="NAME", help="The skill to file them under.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help=_FOLLOW)] = False,
    as_json: JsonOption = False,
) -> None:
    """Store traces and other units. Bad records are reported and the rest kept; then the status is 1."""
    from kp_node.ingest.hints import privacy_hint
    from kp_node.ingest.loading import Load
    from kp_node.intake.folders import size_of, sources_of
    from kp_node.store.loads import newest_seq

    gc.set_threshold(50_000)  # a batch is thousands of small objects, none of them in a cycle
    home = open_home(context)
    load, newest, status = Load(home, skill, warn), newest_seq(home.db), 0
    try:
        if follow:
            _follow(load, files)
        else:
            sources = list(sources_of(files))
            with _progress(size_of(sources)) as meter:
                load.read(sources, meter, _processes())
    except KeyboardInterrupt:
        warn("interrupted: what was stored is kept, and the same command loads the rest")
        status = _INTERRUPTED
    _name("passed over {} hidden, linked or the node's own", [str(path) for path in load.passed_over])
    _name("files of no known format, {}", load.unknown_files)
    spans = load.unknown_spans
    _name(f"spans of no known convention, {spans.total()}", [name for name, _ in spans.most_common()])
    _name(
        "warning: sessions are private if they used a skill that is not installed",
        sorted(load.missing_skills),
    )
    if hint := privacy_hint(home, skill, load.counts, newest):
        warn(f"warning: {hint}")
    if load.counts.stored and skill and skill in home.skills().installed:
        warn_of_readiness(home, [skill])
    if as_json:
        unknown = {"unknown_files": len(load.unknown_files), "unknown_spans": spans.total()}
        print_json(asdict(load.counts) | {key: count for key, count in unknown.items() if count})
    else:
        say(_summary(load))
    raise typer.Exit(status or int(load.counts.rejected > 0))


def _processes() -> int:
    """One stores while the others prepare, so a third keeps two cores busy and a fourth would only wait."""
    return 3 if (os.cpu_count() or 1) > 1 else 1


def _follow(load: "Load", paths: list[Path]) -> None:
    from kp_node.ingest.following import POLL_SECONDS, Follower

    for path in paths:
        if not (path.is_dir() or path.is_file()):
            raise ValidationError(f"{path}: --follow takes files and folders that exist")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    follower, shown = Follower(load, paths), None
    with suppress(KeyboardInterrupt):
        while True:
            follower.poll()
            if shown != (shown := _summary(load)):
                warn(f"following: {shown}")
            time.sleep(POLL_SECONDS)


def _summary(load: "Load") -> str:
    counts = load.counts
    return f"{counts.stored} stored, {counts.duplicates} duplicates, {counts.rejected} rejected"


def _name(heading: str, names: Collection[str]) -> None:
    """Warn of the first few. `heading` may have a place for their number."""
    if names:
        shown = ", ".join(islice(names, _SHOWN_NAMES)) + (", …" if len(names) > _SHOWN_NAMES else "")
        warn(f"{heading.format(len(names))}: {shown}")


@contextmanager
def _progress(total: int | None) -> Iterator[Callable[[int], object]]:
    """Counts bytes read, on a bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield int
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = (BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("", total=total)
        yield lambda size: bar.advance(task, size)
