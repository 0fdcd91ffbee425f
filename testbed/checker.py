"""Reads a run's topics and says what is wrong with them, given those of an undisturbed run.

It imports nothing of the product: it knows the records only as docs/formats.md describes them. A log is a
dictionary from topic to its committed (key, value) pairs, in order.
"""

import json
import struct
from collections import Counter, defaultdict, namedtuple
from datetime import datetime
from functools import cache

UPDATE, AVERAGE, REBUILT = 1, 4, 5
HEADER = struct.Struct("<BBBIIIH")
Record = namedtuple("Record", "room group node kind time seq payload")


@cache
def _minute(stamp):
    return round(datetime.fromisoformat(stamp).timestamp() / 60)


def _json(log, topic):
    return json.loads(b"[" + b",".join(value for _, value in log.get(f"corrfl.{topic}", ())) + b"]")


def _binary(log, topic):
    for key, value in log.get(f"corrfl.{topic}", ()):
        room, group, last = key.decode().split("/")
        _, kind, encoding, time, seq, _, _ = HEADER.unpack_from(value)
        yield Record(room, group, last, kind, time, seq, (encoding, value[HEADER.size :]))


class Facts:
    def __init__(self, log):
        forecasts, rooms = _json(log, "forecasts"), _json(log, "room-forecasts")
        weights, models = list(_binary(log, "weights")), list(_binary(log, "models"))
        outputs = {
            "forecasts": [((f["room"], f["node"], f["time"]), f["co2"]) for f in forecasts],
            "room forecasts": [((f["room"], f["time"]), f["co2"]) for f in rooms],
            "dispatches": [((r.room, r.node, r.time), r.payload) for r in weights if r.kind == UPDATE],
            "models": [
                ((r.room, r.group, r.kind, r.time), r.payload) for r in models if r.kind in (AVERAGE, REBUILT)
            ],
            "outlooks": [((o["room"], o["time"]), o) for o in _json(log, "outlook")],
            "events": [
                ((e["room"], e["kind"], e["group"], e["node"], e["time"], e["detail"]), None)
                for e in _json(log, "events")
            ],
        }
        self.counts = {what: Counter(name for name, _ in pairs) for what, pairs in outputs.items()}
        self.contents = {what: dict(pairs) for what, pairs in outputs.items()}
        self.disorder = []
        for name, stream in (("weights", weights), ("models", models)):
            last = {}
            for room, group, _, _, time, seq, _ in stream:
                last_time, last_seq = last.get((room, group), (0, 0))
                if time < last_time:
                    self.disorder.append(f"{name} of {room}/{group} went back in time at record {seq}")
                if seq != last_seq + 1:
                    self.disorder.append(f"{name} of {room}/{group}: record {seq} follows {last_seq}")
                last[room, group] = time, seq
        truth = {}
        for label in _json(log, "labels"):
            if label["co2"] is not None and 0 < label["co2"] < 40_000:
                truth.setdefault((label["room"], _minute(label["time"])), label["co2"])
        errors = defaultdict(list)
        for f in forecasts + rooms:
            if co2 := truth.get((f["room"], _minute(f["time"]) + f["horizon_min"])):
                errors[f["room"], f.get("group", "room")].append(abs(f["co2"] - co2))
        self.mae = {who: sum(sorted(values)) / len(values) for who, values in errors.items()}


def problems(log, undisturbed, exact=True):
    """`undisturbed` is the `Facts` of the same replay with nothing killed.

    Without `exact` the contents may differ, as long as every MAE stays within 1%.
    """
    facts = Facts(log)
    found = facts.disorder[:3]
    for what, expected in undisturbed.counts.items():
        seen, content, right = facts.counts[what], facts.contents[what], undisturbed.contents[what]
        for fault, items in (
            ("lost", list(expected - seen)),
            ("doubled", [item for item in seen - expected if item in expected]),
            ("unexpected", [item for item in seen if item not in expected]),
            ("changed", [item for item in seen if exact and item in right and content[item] != right[item]]),
        ):
            if items:
                found.append(f"{len(items)} {what} {fault}, such as {items[0]}")
    for who, expected in undisturbed.mae.items():
        if abs(facts.mae.get(who, 0) - expected) > 0.01 * expected:
            found.append(f"the MAE of {who} is {facts.mae.get(who)}, not {expected}")
    return found


def live_problems(log, healthy, outlooks_due):
    """For a run that has no undisturbed twin. Both arguments give minutes, by room.

    `healthy` has those in which the room's CO₂ sensor was sound, and so a forecast is due.
    """
    facts = Facts(log)
    found = facts.disorder[:3]
    silent = defaultdict(bool)
    for event in _json(log, "events"):
        if event["kind"] in ("room_silent", "room_flapping", "room_back"):
            if silent[event["room"]] != (event["kind"] == "room_back"):
                found.append(f"{event['kind']} came twice running in {event['room']}")
            silent[event["room"]] = event["kind"] != "room_back"
            # Within a minute a room may fall silent, come back and fall silent again.
            del facts.counts["events"][
                event["room"], event["kind"], None, None, event["time"], event["detail"]
            ]
    for what, counts in facts.counts.items():
        if doubled := [item for item, count in counts.items() if count > 1]:
            found.append(f"{len(doubled)} {what} doubled, such as {doubled[0]}")
    for what, due in (("room forecasts", healthy), ("outlooks", outlooks_due)):
        made = {(room, _minute(time)) for room, time in facts.counts[what]}
        if missed := sorted({(room, minute) for room, minutes in due.items() for minute in minutes} - made):
            found.append(f"{len(missed)} {what} missed, such as {missed[0]}")
    names = defaultdict(set)
    for roster in (message for message in _json(log, "control") if message["kind"] == "roster"):
        for name, group in roster["groups"].items():
            names[roster["room"], name].add(tuple(group["channels"]))
    return found + [
        f"the name {name} was used again" for name, channels in names.items() if len(channels) > 1
    ]
