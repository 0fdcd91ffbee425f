"""Every number in every message has bounds, and no number within them stops a service."""

import copy
import json
from functools import cache

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from corrfl_schemas.control import OutageOrder
from corrfl_schemas.decode import JSON_TOPICS
from corrfl_schemas.encode import encode
from corrfl_schemas.limits import MAX_COUNT, MAX_NUMBER, MAX_PPM
from corrfl_schemas.weights import WeightsRecord
from testbed.rooms import START, small_room
from testbed.world import World

EXTREMES = [0, -1, 2**31 - 1, MAX_COUNT, 2**64, MAX_PPM, MAX_NUMBER, -MAX_NUMBER, 1e305, -1e305, 5e-324]


def unbounded(schema, path=""):
    if isinstance(schema, list):
        return [found for part in schema for found in unbounded(part, path)]
    if not isinstance(schema, dict):
        return []
    found = [found for name, part in schema.items() for found in unbounded(part, f"{path}/{name}")]
    if schema.get("type") in ("number", "integer") and not schema.keys() & {"const", "enum"}:
        found += [path] * (len({word[-7:].lower() for word in schema} & {"minimum", "maximum"}) < 2)
    return found


@pytest.mark.parametrize("topic", JSON_TOPICS)
def test_every_number_has_both_bounds(topic):
    assert unbounded(JSON_TOPICS[topic].json_schema()) == []


def test_a_number_without_bounds_would_be_found():
    assert unbounded({"properties": {"co2": {"type": "number", "minimum": 0}}}) == ["/properties/co2"]


@cache
def running():
    """In an outage, so that there is every kind of record."""
    order = OutageOrder(room="lab", group="m3", start=START + 16, end=START + 70)
    world = World([small_room(96)], orders=[order]).run(6)
    world.publish([order])
    world.ledger()
    return world


def numbers_in(message, path=()):
    if isinstance(message, dict | list):
        items = message.items() if isinstance(message, dict) else enumerate(message[:2])
        return [found for key, item in items for found in numbers_in(item, (*path, key))]
    return [path] * (type(message) in (int, float))


def spoiled(record, dice):
    if record.value[:1] != b"{":
        sound = WeightsRecord.parse(record.key, record.value)
        field = dice.choice(["time", "seq", "base"])
        return WeightsRecord(**vars(sound) | {field: dice.choice([0, 2**31, 2**32 - 1])}).value
    message = holder = json.loads(record.value)
    *path, last = dice.choice(numbers_in(message) or [("version",)])
    for key in path:
        holder = holder[key]
    holder[last] = dice.choice(EXTREMES)
    return json.dumps(message).encode()


def copy_of(world):
    """Records never change, so the copy shares them."""
    return copy.deepcopy(world, {id(records): list(records) for records in world.topics.values()})


@settings(max_examples=15, phases=[Phase.generate])
@given(st.randoms(use_true_random=True))
def test_no_number_on_any_topic_stops_a_service(dice):
    world = copy_of(running())
    for topic, records in running().topics.items():
        kinds = {(r.key, r.value[:2] if r.value[:1] != b"{" else b""): r for r in records}
        for record in kinds.values():
            world.append(topic, record.key, spoiled(record, dice))
    world.run(6).run(40, tick_s=1)
    for process in world.processes.values():
        assert process.role.rooms["lab"].frontier >= START + 96
        for report in process.role.rooms["lab"].reports():
            encode(report)
    json.dumps(world.ledger().summary(0), allow_nan=False)


def test_a_forecast_of_1e305_is_a_dead_letter():
    world = copy_of(running())
    record = world.topics["corrfl.forecasts"][-1]
    world.append(
        "corrfl.forecasts", record.key, json.dumps(json.loads(record.value) | {"co2": 1e305}).encode()
    )
    assert world.finish().reasons() == ["co2: Input should be less than or equal to 100000"]
