"""Scoring a node's conversations as they arrive, before any model has trained on them.

The local model is trained for the purpose, on the conversations that came before. The shared one is scored
only on conversations that have spent none of their budget, since no cycle can have used those.
"""

import asyncio
import json
import logging
import time

from kp_node.advice import children
from kp_node.advice.advisors import shared_model
from kp_node.advice.calibration import ENOUGH_CONVERSATIONS
from kp_node.advice.scoring import LEAST_CONVERSATIONS, Scorer, Tools, hold_out
from kp_node.base.failures import describe_failure
from kp_node.home import Home
from kp_node.skills.mapping import tools_of
from kp_node.store import scores, units
from kp_proto.limits import MAX_LOCAL_UNITS, MAX_SCORED_AT_ONCE

log = logging.getLogger(__name__)

_NICENESS = 19
_LOOK_SECONDS, _LEAST_REST_SECONDS, _LONGEST_WAIT_SECONDS = 5, 60, 600
_REST_PER_SECOND_OF_SCORING = 20


def waiting(home: Home) -> dict[str, int]:
    """The skills that have conversations to score, each with its last arrival."""
    db = home.db
    last = {skill: units.last_arrival(db, skill) for skill in scores.skills_with(db, LEAST_CONVERSATIONS)}
    return {skill: seq for skill, seq in last.items() if seq > scores.scored_through(db, skill)}


def score_arrivals(home: Home, skill: str) -> None:
    """A conversation that has gained a trace is scored again, whole."""
    db, declared = home.db, tools_of(home.db, skill)
    # The model is read first, so that it is older than what is known of the budgets.
    shared, through = shared_model(home, declared), units.last_arrival(db, skill)
    passed = scores.scored_through(db, skill)
    numbers = units.newest_conversations(db, skill, MAX_LOCAL_UNITS + MAX_SCORED_AT_ONCE)
    states = {number: scores.state_of(db, number) for number in numbers}
    stored = {number: traces for number in numbers if (traces := units.for_advice(db, skill, number))}
    if len(stored) < LEAST_CONVERSATIONS:
        return scores.save(db, skill, through, ())
    arrived = {number: traces for number, traces in stored.items() if states[number].last_seq > passed}
    if len(stored) - len(arrived) >= ENOUGH_CONVERSATIONS:
        chosen = set(list(arrived)[-MAX_SCORED_AT_ONCE:])
    else:  # A first load has nothing before it.
        chosen = set(hold_out(stored))
    tools = Tools.of(declared.own, list(stored.values()))
    found = []
    if chosen and tools.listed:
        earlier = [traces for number, traces in stored.items() if number not in chosen]
        scorer = Scorer(home.encoder, tools, earlier[-MAX_LOCAL_UNITS:], shared)
        for number in sorted(chosen):
            if score := scorer.score(stored[number], joined=not states[number].was_released):
                found.append((number, states[number], json.dumps(score)))
    return scores.save(db, skill, through, found)


async def keep_scoring(home: Home) -> None:
    """In a process of the lowest priority, a twentieth of the time at most, and if possible in a lull."""
    seen: dict[str, int] = {}
    overdue_at = time.monotonic() + _LONGEST_WAIT_SECONDS
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        started, due = time.monotonic(), []
        try:
            before, seen = seen, waiting(home)
            due = [skill for skill in seen if seen[skill] == before.get(skill) or started > overdue_at]
        except Exception as error:
            log.warning("scoring: %s", describe_failure(error))
        for skill in due:
            try:
                await children.run(__name__, home, skill, _NICENESS, "score the conversations")
            except Exception as error:
                log.warning("scoring: %s", describe_failure(error))
        if due:
            rest = _REST_PER_SECOND_OF_SCORING * (time.monotonic() - started)
            await asyncio.sleep(max(_LEAST_REST_SECONDS, rest))
        if due or not seen:
            overdue_at = time.monotonic() + _LONGEST_WAIT_SECONDS


if __name__ == "__main__":
    children.serve(score_arrivals)
