"""The page as HTML. The browser asks for it again and again, and changes what differs."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from corrfl_stream.reporting import outlook_words
from corrfl_stream.reporting.current import LABELS, Current, sites_in_use
from corrfl_stream.reporting.sites import worst_first
from corrfl_stream.services.monitor.board import Boards
from corrfl_stream.services.monitor.page import charts, problems, producers, words
from corrfl_stream.services.monitor.page.brief import RoomBrief
from corrfl_stream.services.monitor.page.month import month

MOST_ROWS = 200

_TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {
    "words": words,
    "outlook_words": outlook_words,
    "charts": charts,
    "producer_state": producers.producer_state,
    "rebuilds": problems.rebuilds,
    "warm_up": problems.warm_up,
    "LABELS": LABELS,
}
_TEMPLATES.filters |= {
    write.__name__: write
    for write in (words.ago, words.count, words.listed, words.reading, words.size, words.whole)
}


def render(boards: Boards, now_s: float, wanted: str | None = None, find: str | None = None) -> str:
    """The `wanted` room or the only one, or else the rooms whose names hold `find`, worst first."""
    briefs = sorted(
        (
            RoomBrief(name, now)
            for board in boards.values()
            for name, now in Current.of_rooms(board.ledger, now_s).items()
            if now.room.trainer or now.room.outlook
        ),
        key=RoomBrief.rank,
    )
    sites = worst_first(site for b in boards.values() for site in sites_in_use(b.ledger, now_s).values())
    alone = len(briefs) == 1 and not wanted and not sites[1:]
    chosen = next((brief for brief in briefs if alone or brief.name == wanted), None)
    common = {
        "rooms": briefs,
        "sites": sites,
        "troubles": {kind: text for b in boards.values() for kind, text in b.troubles.items() if text},
        "faults": {name: text for b in boards.values() for name, text in b.ledger.faults_at(now_s).items()},
        "own": len(boards),
        "partitions": max((b.partitions for b in boards.values()), default=0),
    }
    if chosen:
        history = next((board.history for board in boards.values() if board.history), None)
        days = month(chosen.now, history(chosen.name, chosen.now.minute)) if history else None
        return _TEMPLATES.get_template("room.html").render(
            common, brief=chosen, now=chosen.now, room=chosen.now.room, month=days
        )
    found = [brief for brief in briefs if (find or "").strip().casefold() in brief.name.casefold()]
    return _TEMPLATES.get_template("rooms.html").render(
        common, wanted=wanted, find=find or "", shown=found[:MOST_ROWS], more=len(found[MOST_ROWS:])
    )
