"""Features made ahead of a cycle, so that neither an offer nor a round waits for them.

They are held in memory alone, and only for conversations that can still pay for a round. A conversation that
is erased, tightened or spent is dropped by the next pass.
"""

import logging
import threading
import time
from itertools import islice
from typing import TYPE_CHECKING

from kp_node.boundary import budget, pacing
from kp_node.boundary.accounting import lifetime_rho
from kp_node.home import Home
from kp_node.learning import noise
from kp_node.learning.recipe import Recipe
from kp_node.store import changes
from kp_proto.errors import ProtocolError
from kp_proto.limits import MAX_ROUNDS

if TYPE_CHECKING:
    pass

log = logging.getLogger(__name__)

_BATCH = 10_000  # conversations in one pass, so that an erasure does not wait for a whole backlog


class Preparation:
    """One skill's training set under one recipe, which follows the store. Threads may share it."""

    def __init__(self, home: Home, recipe: Recipe) -> None:
        from kp_node.learning.training_set import TrainingSet  # torch is loaded only by a node that trains

        noise.table()  # built now, so that the first round takes no longer than the rest
        self.recipe = recipe
        self.data: TrainingSet = TrainingSet.read(home, recipe, {})
        self.ready_at = 0.0
        """No round is answered before this. It is set when the set is first complete."""
        self._home, self._lock, self._began_at = home, threading.Lock(), time.monotonic()
        self._seen = changes.mark(home.db)
        self._unread: set[int] = set()
        self._survey_due = True

    def is_behind(self) -> bool:
        return self._survey_due or bool(self._unread) or self._seen != changes.mark(self._home.db)

    def survey_next(self) -> None:
        """Have the next pass look at every conversation, as it must to notice which are spent."""
        self._survey_due = True

    def catch_up(self, most: int | None = None) -> bool:
        """Drop what may no longer train, and read at most so many conversations. True if none is left."""
        with self._lock:
            home, held, survey = self._home, self.data.revisions, self._survey_due
            with home.db.snapshot():
                mark = changes.mark(home.db)
                changed = self._unread | changes.conversations_since(home.db, self._seen)
                wanted = self._eligible(None if survey else changed)
            if not survey:
                wanted |= {unit: revision for unit, revision in held.items() if unit not in changed}
            # One that has only gained a trace keeps its revision, and serves until it is read again.
            kept = {unit for unit, revision in held.items() if wanted.get(unit) == revision}
            unread = [unit for unit in wanted if unit not in kept or unit in changed]
            batch = {unit: wanted[unit] for unit in islice(unread, most)}
            if batch or len(kept) < len(held):
                self.data = self.data.updated(kept, self.data.read(home, self.recipe, batch))
            self._seen, self._unread = mark, set(unread) - batch.keys()
            if survey:
                self._survey_due = False
            if not self._unread and not self.ready_at:
                self.ready_at = pacing.preparation_due(self._began_at)
                log.info("prepared %d conversations of %s", len(self.data.revisions), self.recipe.skill)
            return not self._unread

    def _eligible(self, among: set[int] | None) -> dict[int, int]:
        policy = self._home.skills().policy(self.recipe.skill)
        cheapest = lifetime_rho(policy.epsilon, policy.delta) // MAX_ROUNDS
        found = budget.eligible(self._home.db, budget.Channel.GRADIENT, self.recipe.skill, cheapest, among)
        return dict(found.units)


class Preparations:
    """One for each federated skill whose shared model the node has accepted."""

    def __init__(self, home: Home) -> None:
        self._home, self._lock = home, threading.Lock()
        self._by_skill: dict[str, Preparation] = {}

    def of(self, recipe: Recipe) -> Preparation:
        """This reads no trace."""
        with self._lock:
            held = self._by_skill.get(recipe.skill)
            if held is None or held.recipe != recipe:
                held = self._by_skill[recipe.skill] = Preparation(self._home, recipe)
            return held

    def advance(self) -> bool:
        """Make one pass over each skill that is behind. True if all have caught up."""
        skills = self._home.apply_policy()
        federated = (name for name in skills.installed if skills.policy(name).sends_gradients)
        recipes = [recipe for name in federated if _is_usable(recipe := Recipe.of(self._home, name))]
        with self._lock:
            for skill in self._by_skill.keys() - {recipe.skill for recipe in recipes}:
                del self._by_skill[skill]
        behind = [each for each in map(self.of, recipes) if each.is_behind()]
        unfinished = [each for each in behind if not each.catch_up(_BATCH)]
        return not unfinished


def _is_usable(recipe: Recipe) -> bool:
    try:
        return recipe.tools.problem is None and recipe.shape.update_size > 0
    except ProtocolError:  # no plan for such a model would be taken either
        return False
