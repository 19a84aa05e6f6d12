"""Loading files into the node."""

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from kp_node.cli.context import open_home
from kp_runtime.terminal import JsonOption, print_json, say, warn

app = typer.Typer()

_FILES = "Chat logs, OTLP exports or KP units: files, gzipped or not, folders, or - for standard input."
_INTERRUPTED = 130


@app.command()
def ingest(
    context: typer.Context,
    files: Annotated[list[Path], typer.Argument(help=_FILES, readable=False)],
    skill: Annotated[str | None, typer.Option(metavar="NAME", help="The skill to file them under.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Store traces and other units. Bad records are reported and the rest kept; then the status is 1."""
    from kp_node.ingest.hints import newest_unit, privacy_hint
    from kp_node.ingest.loading import Load
    from kp_node.intake.folders import size_of, sources_of

    gc.set_threshold(50_000)  # a batch is thousands of small objects, none of them in a cycle
    home = open_home(context)
    load, newest, sources = Load(home, skill, warn), newest_unit(home), list(sources_of(files))
    try:
        with _progress(size_of(sources)) as meter:
            load.read(sources, meter)
        status = int(load.counts.rejected > 0)
    except KeyboardInterrupt:
        warn("interrupted: what was stored is kept, and the same command loads the rest")
        status = _INTERRUPTED
    counts = load.counts
    if passed := load.passed_over:
        names = ", ".join(map(str, passed[:3])) + (", …" if passed[3:] else "")
        warn(f"passed over {len(passed)} hidden or unrelated: {names}")
    if hint := privacy_hint(home, skill, counts, newest):
        warn(f"warning: {hint}")
    if as_json:
        print_json(asdict(counts))
    else:
        say(f"{counts.stored} stored, {counts.duplicates} duplicates, {counts.rejected} rejected")
    raise typer.Exit(status)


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
