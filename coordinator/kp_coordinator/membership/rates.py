"""How often each member may write to the pool: a token bucket whose size is set by the member's tier."""

from kp_coordinator.base.settings import CoordinatorSettings
from kp_coordinator.membership.reputation import Tier
from kp_proto.errors import RateLimitError


class Rates:
    def __init__(self, settings: CoordinatorSettings) -> None:
        self._window = settings.write_window_seconds
        self._allowances: dict[Tier, int] = {
            "new": settings.writes_new,
            "established": settings.writes_established,
            "leading": settings.writes_leading,
        }
        self._spent: dict[int, tuple[float, float]] = {}
        """For each account, the writes that had not yet come back at a time, and that time."""

    def charge(self, account: int, tier: Tier, now: float) -> None:
        """Count one write, or refuse it. A refused write costs nothing."""
        allowance = self._allowances[tier]
        per_second = allowance / self._window
        spent, then = self._spent.get(account, (0, now))
        spent = max(0, spent - (now - then) * per_second) + 1
        if spent > allowance:
            raise RateLimitError(
                f"a member of the {tier} tier may make {allowance} writes in {self._window:g} s",
                retry_after=(spent - allowance) / per_second,
            )
        self._spent[account] = spent, now
