"""Scoring advice on logs, without storing them in any node."""

import os
import random
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from kp_node.advice.advisors import shared_model
from kp_node.advice.scorecards import Scorecard
from kp_node.advice.scoring import LEAST_CONVERSATIONS, Scorer, Tools, hold_out, tools_called
from kp_node.advice.training import Conversation
from kp_node.base.encoder import Encoder
from kp_node.home import Home
from kp_node.ingest.loading import Load
from kp_node.intake.folders import sources_of
from kp_node.skills.mapping import tools_of
from kp_node.store import unit_rows, units
from kp_proto.errors import NotFoundError, ValidationError
from kp_proto.limits import MAX_EVALUATED_CONVERSATIONS, MAX_EVALUATED_TRACES, MAX_LOCAL_UNITS
from kp_proto.tools import Tool

_LOGS = "logs"  # The skill that they are filed under in a scratch node
_PROCESSES = 3


class _EnoughError(Exception):
    pass


def read_logs(scratch: Home, paths: Sequence[Path], warn: Callable[[object], None]) -> Sequence[Conversation]:
    """Their conversations that call a tool, or a sample of them that is the same each time."""
    load = Load(scratch, _LOGS, warn)

    def stop_if_enough(_: int) -> None:
        if load.counts.stored >= MAX_EVALUATED_TRACES:
            raise _EnoughError

    try:
        load.read(sources_of(paths), stop_if_enough, min(os.cpu_count() or 1, _PROCESSES))
    except _EnoughError:
        warn(f"read the first {load.counts.stored:,} traces, which is enough")
        load.finish()
    if load.unknown_files:
        warn(f"passed over files of no known format: {len(load.unknown_files):,}")
    numbers = units.newest_conversations(scratch.db, _LOGS, load.counts.stored)
    random.Random(0).shuffle(numbers)
    conversations = (units.for_advice(scratch.db, _LOGS, number) for number in numbers)
    sample = list(islice(filter(tools_called, conversations), MAX_EVALUATED_CONVERSATIONS))
    if next(conversations, None):
        warn(f"using a sample of {len(sample):,} of the {len(numbers):,} conversations")
    return sample


def evaluate_alone(encoder: Encoder, logs: Sequence[Conversation], declared: Sequence[Tool]) -> Scorecard:
    """Learn from most of the conversations, and score the rest."""
    if len(logs) < LEAST_CONVERSATIONS:
        raise ValidationError(
            f"it takes {LEAST_CONVERSATIONS} conversations that call tools, to learn from most and score the "
            f"rest, and these logs hold {len(logs)}: add more files"
        )
    called = set().union(*map(tools_called, logs))
    if declared and called.isdisjoint(tool.name for tool in declared):
        raise ValidationError(
            f"--tools defines none of the tools that the logs call, such as {min(called)!r}"
        )
    held, tools = hold_out(dict(enumerate(logs))), Tools.of(declared, logs)
    earlier = [conversation for number, conversation in enumerate(logs) if number not in held]
    scorer = Scorer(encoder, tools, earlier, None)
    return _scorecard(None, scorer, [logs[number] for number in held], has_shared_model=False)


def evaluate_on_node(home: Home, skill: str, logs: Sequence[Conversation]) -> Scorecard:
    """Score the conversations that the node does not hold, with all that it has learned."""
    declared = tools_of(home.db, skill)
    shared, earlier = shared_model(home, declared), units.newest_for_advice(home.db, skill, MAX_LOCAL_UNITS)
    if not (shared or earlier):
        raise NotFoundError(f"{skill!r} has no traces and no shared model here: leave out --skill")
    unseen = [traces for traces in logs if not any(unit_rows.find(home.db, trace.id) for trace in traces)]
    if logs and not unseen:
        raise ValidationError(
            "the node holds all these conversations, so its models may have trained on them"
        )
    scorer = Scorer(home.encoder, Tools.of(declared.own, [*earlier, *unseen]), earlier, shared)
    return _scorecard(skill, scorer, unseen, has_shared_model=shared is not None)


def _scorecard(
    skill: str | None, scorer: Scorer, conversations: Sequence[Conversation], *, has_shared_model: bool
) -> Scorecard:
    if not (scored := list(filter(None, map(scorer.score, conversations)))):
        raise ValidationError(
            "there is nothing to score: each conversation failed, or calls none of the tools"
        )
    return Scorecard.of(skill, scored, has_shared_model=has_shared_model)
