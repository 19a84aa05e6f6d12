"""Answering a file of questions, line for line."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from kp_node.advice.advisor import ModelChoice
from kp_node.advice.advisors import advisor_for
from kp_node.home import Home
from kp_node.intake.chat import read_messages, steps_of
from kp_node.intake.exchange import is_chat_log, unwrapped
from kp_node.intake.records import JsonRecord, Rejection, read_records
from kp_node.search.guidance import Guidance
from kp_proto.errors import Issue, ValidationError
from kp_proto.units import Step

_BATCH = 256


def read_questions(path: Path) -> Iterator[list[Step]]:
    """Stops at a bad record, since skipping it would pair every later answer with the wrong question."""
    return map(_history, read_records(path))


def answer_file(
    home: Home, skill: str, path: Path, source: ModelChoice, coverage: float
) -> Iterator[dict[str, object]]:
    advisor, guidance, questions = advisor_for(home, skill, source), Guidance(home), read_questions(path)
    while batch := list(islice(questions, _BATCH)):
        for history, advice in zip(batch, advisor.advise(batch, source, coverage), strict=True):
            yield {**advice.to_dict(), **guidance.matching(None, skill, history)}


def _history(record: JsonRecord | Rejection) -> list[Step]:
    if isinstance(record, Rejection):
        raise ValidationError(str(record))
    try:
        if isinstance(record.value, list):
            return steps_of(record.value)
        if not isinstance(record.value, dict) or not is_chat_log(record.value):
            raise ValidationError.of(
                Issue("messages", 'a question is {"messages": […]}, or a request to a model')
            )
        return read_messages(unwrapped(record.value)).steps()
    except ValidationError as error:
        raise ValidationError(str(Rejection.of(error, record.file, record.line)), error.issues) from None
