"""The units in a file, whichever supported format each record has."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kp_node.intake.chat import trace_of
from kp_node.intake.records import Rejection, read_records
from kp_proto.errors import Issue, ValidationError
from kp_proto.units import Unit, parse_unit


@dataclass(frozen=True)
class Placed:
    unit: Unit
    file: str
    line: int


def read_units(path: Path) -> Iterator[Placed | Rejection]:
    """A unit or a rejection for each record, in the file's order."""
    for record in read_records(path):
        if isinstance(record, Rejection):
            yield record
            continue
        try:
            yield Placed(unit_of(record.value), record.file, record.line)
        except ValidationError as error:
            yield Rejection.of(error, record.file, record.line, record.nth)


def unit_of(value: object) -> Unit:
    if not isinstance(value, dict):
        raise ValidationError.of(Issue("", "a record should be a JSON object"))
    if "@type" in value or "@context" in value:
        return parse_unit(value)
    if "messages" in value:
        return trace_of(value)
    if "role" in value:
        raise ValidationError.of(
            Issue("", 'a lone chat message; write a conversation as {"messages": [...]}')
        )
    raise ValidationError.of(Issue("", "neither a chat log (it has no `messages`) nor a unit (no `@type`)"))
