"""What is stored of who is in a room, and who is up."""

from corrfl_schemas.liveness import Event
from corrfl_stream.federation.membership import announcer, census, liveness, sender
from corrfl_stream.storage.model import Json, Stored, renamed, without


class Subject(Stored, twin=announcer.Subject):
    falls: list[int]
    withheld: Event | None


class Announcer(Stored, twin=announcer.Announcer):
    subjects: dict[str, Subject]


class Sender(Stored, twin=sender.Sender):
    first: int | None
    minutes: list[int]
    channels: dict[str, list[int]]
    heard_s: float

    @staticmethod
    def from_version_1(old: Json) -> Json:
        minutes = old["minutes"]
        channels = dict.fromkeys(old["channels"], minutes[-3:])
        return {"heard_s": 0} | old | {"first": min(minutes, default=None), "channels": channels}


UNHEARD_IN_VERSION_1: Json = {"minutes": [], "channels": []}


class Discovery(Stored, twin=census.Discovery):
    nodes: dict[str, Sender]
    labels: Sender
    due_s: float | None

    @staticmethod
    def from_version_1(old: Json) -> Json:
        return renamed(old, told_s="due_s")


class Census(Stored, twin=census.Census):
    nodes: dict[str, Sender]
    labels: Sender
    newest: int
    awake_since: int
    due_s: float


class Fault(Stored, twin=sender.Fault):
    seen_s: float
    ahead_min: int
    late: int


class Timekeeper(Stored, twin=sender.Timekeeper):
    faults: dict[str, Fault]


class Presence(Stored, twin=liveness.Presence):
    state: liveness.State
    interval_min: int
    reporting: bool | None
    heard: bool
    since: int
    excused_until: int | None


class Liveness(Stored, twin=liveness.Liveness):
    groups: dict[str, Presence]
    silent: bool
    changed_at: int

    @staticmethod
    def from_version_1(old: Json) -> Json:
        def state(group: Json) -> str:
            if group["missing"] or group["reporting"] is None:
                return "missing" if group["missing"] else "waiting"
            if group["reporting"] and group["heard"]:
                return "present"
            return "silent" if old["silent"] else "excused"

        groups = {name: without(g, "missing") | {"state": state(g)} for name, g in old["groups"].items()}
        return old | {"groups": groups, "changed_at": 0}
