"""The sites that are joined to the trainer, as the centre knows them."""

from collections.abc import Iterable
from dataclasses import dataclass

from corrfl_schemas.upstream import SiteReport
from corrfl_stream.reporting.ledger import Ledger

SITE_SILENT_S = 200
"""A site sends a heartbeat every minute, and is silent once it has missed three."""


@dataclass(frozen=True)
class SiteState:
    name: str
    up: bool | None
    """None while the trainer is down, as its process relays the heartbeats."""
    report: SiteReport | None
    silent_s: float | None

    @property
    def troubles(self) -> tuple[str, ...]:
        return self.report.troubles if self.up and self.report else ()


def site_states(ledger: Ledger, now_s: float, trainer_up: bool) -> dict[str, SiteState]:
    """A silent site is missed for as long as it has a room here."""
    with_rooms = {room.roster.site for room in ledger.rooms.values() if room.roster and room.roster.site}
    states = {}
    for name in with_rooms | ledger.sites.keys():
        report = ledger.sites.get(name)
        silent_s = now_s - report.heard_at_s if report else None
        heard = silent_s is not None and silent_s <= SITE_SILENT_S
        if heard or name in with_rooms:
            states[name] = SiteState(name, heard if trainer_up else None, report, silent_s)
    return states


def worst_first(states: Iterable[SiteState]) -> list[SiteState]:
    """Each once, as every partition hears of every site."""
    return sorted({s.name: s for s in states}.values(), key=lambda s: (bool(s.up), not s.troubles, s.name))
