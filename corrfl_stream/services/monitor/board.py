"""What the monitor knows: the newest report of every kind, room by room. No I/O."""

from pydantic import BaseModel, Field

from corrfl_schemas.scores import GroupReport, OutageReport, RoomReport, TrainerReport


class RoomBoard(BaseModel):
    trainer: TrainerReport | None = None
    combiner: RoomReport | None = None
    workers: dict[str, GroupReport] = Field(default_factory=dict)
    outages: dict[str, OutageReport] = Field(default_factory=dict)


class Board(BaseModel):
    rooms: dict[str, RoomBoard] = Field(default_factory=dict)

    def note(self, report: object) -> None:
        if isinstance(report, TrainerReport | RoomReport | GroupReport | OutageReport):
            room = self.rooms.setdefault(report.room, RoomBoard())
            match report:
                case TrainerReport():
                    room.trainer = report
                case RoomReport():
                    room.combiner = report
                case GroupReport():
                    room.workers[report.group] = report
                case OutageReport():
                    room.outages[report.outage.group] = report
