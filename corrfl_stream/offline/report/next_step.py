"""The command that a reader of the report should run next."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from corrfl_stream.offline.report.study import Answer, Study
from corrfl_stream.settings.files import Files
from corrfl_stream.settings.learning import Learning
from corrfl_stream.settings.outlook import BY_ROOM, Ventilation
from corrfl_stream.settings.section import flags


@dataclass(frozen=True)
class Asked:
    """What the user typed."""

    data: Path
    report: Path
    files: Files
    learning: Learning
    ventilation: Ventilation

    def again(self, *more: str, but: Sequence[str] = ()) -> str:
        """The same backtest, without the settings in `but`."""
        # --timezone belongs to two sections.
        given = flags(self.files, [*but, "timezone"]) + flags(self.learning) + flags(self.ventilation, but)
        return shlex.join(["corrfl", "backtest", str(self.data), *given, *more])


class NextStep(NamedTuple):
    reason: Literal["mend", "other sensor", "other threshold", "go live"]
    commands: list[str]
    room: str = ""


def next_step(studies: Sequence[Study], asked: Asked) -> NextStep:
    report = ("--report", str(asked.report))
    if all(study.answer is Answer.STUCK or _has_failed(study) for study in studies):
        return NextStep("mend", [shlex.join(["corrfl", "inspect", str(asked.data), *flags(asked.files)])])
    if not any(study.contest.has_enough for study in studies):
        for study in studies:
            if name := study.higher_sensor:
                only = [f"--room={study.room.name}"] * (len(studies) > 1)
                but = ["label", "room", *BY_ROOM] if only else ["label"]
                command = asked.again(*only, f"--label={name}", *report, but=but)
                return NextStep("other sensor", [command], study.room.name)
        for study in sorted(studies, key=lambda study: -study.over_share):
            if ppm := study.other_threshold_ppm():
                command = asked.again("--threshold", str(ppm), *report, but=["threshold", "room_thresholds"])
                return NextStep("other threshold", [command], study.room.name)
    scan = "corrfl run --mqtt 127.0.0.1 --scan > building.toml"
    settings = [*flags(asked.learning), *flags(asked.ventilation)]
    run = shlex.join(
        ["corrfl", "run", "--config", "building.toml", "--warm-start", "building.state", *settings]
    )
    return NextStep("go live", [asked.again("--save-state", "building.state"), scan, run])


def _has_failed(study: Study) -> bool:
    """Whether the room has no CO₂ to go by as the data ends."""
    sensors = study.sensors
    return bool(sensors.early_min) or (
        not sensors.others and any(stuck.end is None for stuck in sensors.stuck)
    )
