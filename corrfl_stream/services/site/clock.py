"""The site's clock, which follows the wall clock for as long as that goes forward.

A small computer may boot with the time at which it was last shut down, or in 1970. A closed minute cannot be
opened again, so while the wall clock is behind, the site counts on by itself.
"""

import time
from collections.abc import Callable

from corrfl_producers.mqtt.gateway import JUMP_MIN
from corrfl_schemas.fields import EARLIEST, LATEST

SLOW = 0.9
"""While the site is a little ahead of the wall clock, it runs at this pace until the two meet."""
LARGE_LEAD_S = 60 * (JUMP_MIN + 2)
NOTICED_LEAD_S = 90
PATIENCE_S = 1800
"""A large lead that lasts this long was the site's own error, and it steps back to the wall clock."""
_PLAUSIBLE_S = (EARLIEST.timestamp() + 86_400, LATEST.timestamp() - 86_400)


class SiteClock:
    def __init__(
        self, wall: Callable[[], float] = time.time, steady: Callable[[], float] = time.monotonic
    ) -> None:
        self._wall, self._steady = wall, steady
        self._now_s, self._looked_s, self._waited_s = _PLAUSIBLE_S[0], steady(), 0.0
        self.lead_s = 0.0
        """How far the site is ahead of the wall clock."""

    @property
    def trouble(self) -> str | None:
        if abs(self.lead_s) <= NOTICED_LEAD_S:
            return None
        return (
            f"This machine's clock is {abs(self.lead_s) / 60:,.0f} minutes "
            f"{'behind' if self.lead_s > 0 else 'ahead of'} the site's own count, which it goes by for now. "
            "Check that the clock is set, and kept by NTP."
        )

    def not_before(self, unix_s: float) -> None:
        self._now_s = max(self._now_s, unix_s)

    def __call__(self) -> float:
        wall_s, steady_s = self._wall(), self._steady()
        elapsed_s, self._looked_s = steady_s - self._looked_s, steady_s
        plausible, large = _PLAUSIBLE_S[0] <= wall_s <= _PLAUSIBLE_S[1], self.lead_s > LARGE_LEAD_S
        self._now_s += elapsed_s if large or not plausible else SLOW * elapsed_s
        self._waited_s = self._waited_s + elapsed_s if large and plausible else 0
        if plausible and (wall_s > self._now_s or self._waited_s > PATIENCE_S):
            self._now_s = wall_s
        self.lead_s = self._now_s - wall_s
        return self._now_s
