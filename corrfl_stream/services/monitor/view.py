"""The boards as the status page needs them."""

from typing import Any

from corrfl_schemas.liveness import Event
from corrfl_stream.reporting.ledger import RoomLedger
from corrfl_stream.services.monitor.board import POINT, Boards, RoomBoard
from corrfl_stream.services.monitor.metrics import silent_services


def status(boards: Boards, wanted: str | None) -> dict[str, Any]:
    """Every room in brief, and one in full. Times are minutes since 1970."""
    rooms = {name: room for board in boards.values() for name, room in board.rooms.items() if room.trainer}
    chosen = wanted if wanted and wanted in rooms else min(rooms, default=None)
    return {
        "rooms": [{"name": name, "missing": _missing(rooms[name])} for name in sorted(rooms)],
        "partitions": {"own": len(boards), "all": max((b.partitions for b in boards.values()), default=0)},
        "silent_services": sorted({name for board in boards.values() for name in silent_services(board)}),
        "room": _room(chosen, rooms[chosen]) if chosen else None,
    }


def _missing(room: RoomBoard) -> list[str]:
    assert room.trainer
    return [name for name, group in room.trainer.groups.items() if group.state == "missing"]


def _room(name: str, room: RoomBoard) -> dict[str, Any]:
    assert room.trainer
    trainer, combiner, roster = room.trainer, room.combiner, room.trainer.roster
    outages = {(report.outage.start, group): report for group, report in room.outages.items()}
    return {
        "name": name,
        "time": trainer.time,
        "replay": roster.replay
        and {"speed": roster.replay.speed, "finished": trainer.time >= roster.replay.end},
        "device": trainer.device,
        "latest": combiner and combiner.model_dump(exclude={"errors"}),
        "groups": [
            {"name": group, "channels": known.channels, "nodes": list(known.nodes)} | state.model_dump()
            for group, state in trainer.groups.items()
            if (known := roster.groups.get(group))
        ],
        "summary": RoomLedger(trainer, combiner, None, room.workers, outages).summary(),
        "trails": {trail: list(POINT.iter_unpack(points)) for trail, points in room.trails.items()},
        "spans": _spans(room.events, _missing(room)),
        "events": [event.model_dump() for event in reversed(room.events)],
    }


def _spans(events: list[Event], missing: list[str]) -> list[dict[str, Any]]:
    """The outages that the events tell of. One that goes on has no end."""
    spans, began = [], {}
    for event in events:
        if event.kind == "group_missing":
            began[event.group] = event.time
        elif event.kind == "group_back" and event.group in began:
            spans.append({"group": event.group, "start": began.pop(event.group), "end": event.time})
    return spans + [{"group": g, "start": start, "end": None} for g, start in began.items() if g in missing]
