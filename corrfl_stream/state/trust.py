"""What is stored of a room's CO₂ sensors."""

from corrfl_producers.trust import panel, sensor
from corrfl_stream.roles.outlook import sensors
from corrfl_stream.state.stored import Json, Stored


class Sensor(Stored, twin=sensor.Sensor):
    name: str
    interval_min: int
    last_gap_min: int
    gap_before_min: int
    changes: int
    grain_ppm: float
    floor_ppm: float
    low_pause_min: float
    high_pause_min: float
    paired_min: int
    paired_at: int
    offset_ppm: float
    recent_offset_ppm: float
    settled_offset_ppm: float
    apart_min: int
    disagrees: bool
    drifting_min: int
    relayed: int
    in_charge: bool
    heard_at: int
    verdict: int
    trusted_at: int
    trusted_ppm: float
    step_ppm: float
    pause_ppm: float
    pause_since: int
    pause_min: int
    arrival_ppm: float
    witnessed_ppm: float
    busy_spells: int
    busy_at: int
    motion: float
    resting: bool
    restarting: bool
    leapt: bool
    stuck: bool
    told_stuck: bool


class Panel(Stored, twin=panel.Panel):
    sensors: list[Sensor]
    relayed: bool


class LabelScreen(Stored, twin=panel.LabelScreen):
    panel: Panel

    @classmethod
    def fresh(cls) -> Json:
        """For the migration of a state that had none."""
        return cls.of(panel.LabelScreen()).model_dump()


class SensorWatch(Stored, twin=sensors.SensorWatch):
    panel: Panel
    set_aside: bool
    labels_blamed: bool
