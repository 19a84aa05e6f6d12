"""The advisors that a running daemon keeps ready.

A local model that only lags behind new traces goes on answering while the next one is trained. One that
may have learned from a trace since erased or made private is never used again. Until there is one, the
shared model or the tools' definitions answer, and the shortlist holds every tool.
"""

import asyncio
import logging
import time
from dataclasses import dataclass

from kp_node.advice.advisor import Advisor, ModelChoice
from kp_node.advice.advisors import Inputs, shared_model, verify_answerable
from kp_node.advice.children import TrainingError
from kp_node.advice.local import LocalModel
from kp_node.advice.retraining import retrain
from kp_node.advice.shared import SharedModel
from kp_node.base.failures import describe_failure
from kp_node.home import Home
from kp_node.search.guidance import Guidance
from kp_node.skills.mapping import SkillTools
from kp_node.store import live_models
from kp_proto.errors import RateLimitError
from kp_proto.limits import MAX_TRAINING_WAIT_SECONDS

log = logging.getLogger(__name__)


_REST_PER_SECOND_OF_TRAINING = 4


@dataclass
class _Skill:
    basis: str
    """That of the inputs when this was made. With any other, all of this is void."""
    tools: SkillTools
    local: LocalModel | None = None
    trained_on: str | None = None
    shared: SharedModel | None = None
    shared_version: int | None = None
    advisor: Advisor | None = None
    training: asyncio.Task[None] | None = None
    failure: str | None = None


class LiveAdvisors:
    """For use on one event loop."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self.guidance = Guidance(home)
        self._skills: dict[str, _Skill] = {}
        self._one_at_a_time = asyncio.Lock()
        self._rested_at = 0.0

    async def advisor(self, name: str, source: ModelChoice) -> Advisor:
        deadline = time.monotonic() + MAX_TRAINING_WAIT_SECONDS
        while True:
            skill = self._refreshed(name)
            has_shared = skill.shared is not None
            if (
                skill.trained_on
                or skill.training is None
                or skill.tools.own
                or has_shared
                or source == "shared"
            ):
                break
            # Nothing says which tools the skill has until its traces have been read.
            if skill.failure:
                raise TrainingError(skill.failure)
            done, _ = await asyncio.wait([skill.training], timeout=max(0, deadline - time.monotonic()))
            if not done:
                raise RateLimitError(f"the local model of {name!r} is still being trained", retry_after=5)
        first_training = skill.training is not None and not skill.trained_on
        verify_answerable(name, source, has_shared, skill.local is not None or first_training)
        if skill.advisor is None:
            skill.advisor = Advisor(self._home.encoder, skill.tools.own, skill.shared, skill.local)
        return skill.advisor

    def _refreshed(self, name: str) -> _Skill:
        db = self._home.db
        inputs = Inputs.of(self._home, name)
        skill = self._skills.get(name)
        if skill is None or skill.basis != inputs.basis:
            if (void := self._skills.pop(name, None)) and void.training:
                void.training.cancel()
            skill = _Skill(inputs.basis, inputs.tools)
            if (stored := live_models.stored_local(db, name)) and inputs.allows(stored[0]):
                skill.trained_on, skill.local = stored[0], LocalModel.from_bytes(stored[1])
            if inputs.last_arrival or inputs.shared_version is not None:  # a made-up name costs no memory
                self._skills[name] = skill
        if skill.shared_version != inputs.shared_version:
            skill.shared, skill.shared_version = shared_model(self._home, inputs.tools), inputs.shared_version
            skill.advisor = None
        may_train = inputs.last_arrival and skill.training is None
        if may_train and not skill.trained_on == inputs.label() == live_models.stored_label(db, name):
            skill.training = asyncio.create_task(self._train(name, skill))
        return skill

    async def _train(self, name: str, skill: _Skill) -> None:
        try:
            urgent = not (skill.trained_on or skill.failure)  # there is no local model to answer from
            while not urgent and (rest := self._rested_at - time.monotonic()) > 0:
                await asyncio.sleep(rest)
            async with self._one_at_a_time:
                started = time.monotonic()
                try:
                    label = Inputs.of(self._home, name).label()
                    skill.local = await retrain(self._home, name, urgent)
                    skill.trained_on, skill.advisor, skill.failure = label, None, None
                finally:
                    now = time.monotonic()
                    self._rested_at = max(now, self._rested_at) + _REST_PER_SECOND_OF_TRAINING * (
                        now - started
                    )
        except Exception as error:
            skill.failure = describe_failure(error)
            log.warning("advice: %s", skill.failure)
        finally:
            skill.training = None
