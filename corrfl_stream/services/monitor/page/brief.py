"""A room in brief: what the list of rooms shows, and what leads the room's own page."""

from dataclasses import dataclass
from functools import cached_property

from corrfl_schemas.outlook import Ahead
from corrfl_stream.reporting.current import Current
from corrfl_stream.services.monitor.page.problems import Level, Problem, problems

SHOWN_AHEAD_MIN = 30
STEADY_PPM = 15


@dataclass(frozen=True)
class RoomBrief:
    name: str
    now: Current

    @cached_property
    def problems(self) -> list[Problem]:
        return problems(self.now)

    @property
    def level(self) -> Level:
        return self.problems[0].level if self.problems else Level.NOTE

    @property
    def basis(self) -> str:
        if outlook := self.now.outlook:
            return outlook.basis
        return "none" if self.co2_ppm is None else "measured"

    @property
    def co2_ppm(self) -> float | None:
        if outlook := self.now.outlook:
            return outlook.ahead[0].co2 if outlook.ahead else None
        return combiner.co2_ppm if (combiner := self.now.combiner) else None

    @property
    def ahead(self) -> Ahead | None:
        ahead = outlook.ahead if (outlook := self.now.outlook) else ()
        return next((entry for entry in ahead if entry.min == SHOWN_AHEAD_MIN), None)

    @property
    def trend(self) -> str:
        rise_ppm = self.ahead.co2 - self.co2_ppm if self.ahead and self.co2_ppm else 0
        return "steady" if abs(rise_ppm) < STEADY_PPM else "rising" if rise_ppm > 0 else "falling"

    @property
    def over(self) -> bool:
        outlook = self.now.outlook
        return bool(outlook and self.co2_ppm is not None and self.co2_ppm >= outlook.threshold)

    @property
    def ventilate(self) -> bool | None:
        return outlook.ventilate if (outlook := self.now.outlook) else None

    @property
    def needs_attention(self) -> bool:
        return self.over or self.level > Level.NOTE

    def rank(self) -> tuple[object, ...]:
        """The worst is least: bad air, then a room that is not known, then bad air to come, then faults."""
        outlook = self.now.outlook
        share = self.co2_ppm / outlook.threshold if outlook and outlook.threshold and self.co2_ppm else 0
        worst_first = (-share * self.over, self.level < Level.CRITICAL, not self.ventilate, -self.level)
        # In steps of a tenth, so that rooms which are alike do not keep changing places.
        return *worst_first, -round(share, 1), self.name
