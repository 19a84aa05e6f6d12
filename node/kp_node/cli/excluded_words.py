"""Keeping words out of a skill's gradients."""

from pathlib import Path
from typing import Annotated

import typer

from kp_node.cli.context import open_home
from kp_proto.errors import ValidationError
from kp_proto.limits import MAX_NAME_LENGTH
from kp_runtime.terminal import JsonOption, print_json, say


def exclude(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="The skill's name.")],
    words: Annotated[list[str] | None, typer.Argument(help="Words, or phrases in quotes.")] = None,
    file: Annotated[
        Path | None, typer.Option("--file", metavar="FILE", help="A UTF-8 file with one on each line.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take them off the list.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Keep words, such as a client's name, out of a skill's gradients. With no words, show the list."""
    from kp_node.learning.excluded_words import parts_of
    from kp_node.store import excluded_words

    home = open_home(context)
    home.skills().require(name)
    given = [" ".join(word.split()) for word in (*(words or ()), *(_lines(file) if file else ()))]
    for word in given:
        if not parts_of(word) or len(word) > MAX_NAME_LENGTH or not word.isprintable():
            raise ValidationError(
                f"{word[:60]!r} needs a letter or a digit, and at most {MAX_NAME_LENGTH} visible characters"
            )
    if given:
        (excluded_words.remove if remove else excluded_words.add)(home.db, name, given)
    listed = excluded_words.read(home.db, name)
    if as_json:
        print_json(listed)
        return
    for line in listed or (f"No word is excluded from {name}.",):
        say(line)


def _lines(file: Path) -> list[str]:
    from kp_runtime.inputs import open_input

    try:
        with open_input(file) as stream:
            return [line for line in stream.read().decode("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError as error:
        raise ValidationError(f"{file} is not UTF-8, at byte {error.start}: save it as UTF-8") from None
