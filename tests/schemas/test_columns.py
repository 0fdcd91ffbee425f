"""Reading a batch by columns is only quicker: it gives what reading each record gives, or gives up."""

from dataclasses import astuple
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corrfl_schemas import topics
from corrfl_schemas.blocks import Forecasts, Labels, Readings
from corrfl_schemas.columns import read_columns
from corrfl_schemas.decode import decode, decode_each
from corrfl_schemas.encode import encode

NOW = 25_831_404
MINUTES = np.arange(NOW - 19, NOW + 1)


class Record(NamedTuple):
    value: bytes
    key: bytes = b""
    offset: int = 0
    timestamp: int = NOW * 60_000


def values_of(topic):
    """Of two senders, in turn, with progress marks and missing channels."""
    cells = np.random.default_rng(0).uniform(0, 2000, (len(MINUTES), 2))
    cells[3], cells[5, 0], cells[6, 1], cells[7] = np.nan, np.nan, np.nan, (0, 1e-7)
    ages = np.ones(cells.shape, int)
    blocks = {
        topics.READINGS: [Readings("säli", n, ("time", 'c"%s'), MINUTES, cells) for n in ("a", ',"time":')],
        topics.LABELS: [Labels(room, MINUTES, cells[:, 0]) for room in "ab"],
        topics.FORECASTS: [Forecasts(room, "m1", ("x", "y"), MINUTES, cells, ages, 5, 99) for room in "ab"],
    }
    return [value for pair in zip(*(encode(b)[1] for b in blocks[topic]), strict=True) for value in pair]


VALUES = {topic: values_of(topic) for topic in (topics.READINGS, topics.LABELS, topics.FORECASTS)}


def check_alike(topic, values):
    records = [Record(value) for value in values]
    quick, careful = (
        [(type(m), m if hasattr(m, "reason") else astuple(m)) for m in read(topic, records)]
        for read in (decode, decode_each)
    )
    np.testing.assert_equal(quick, careful)


@pytest.mark.parametrize("topic", VALUES)
def test_what_our_own_senders_write_is_read_by_columns(topic):
    assert read_columns(topic, VALUES[topic], NOW)
    check_alike(topic, VALUES[topic])


@pytest.mark.parametrize("topic", VALUES)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"T11:2", b"T11:3"),
        (b"T11:2", b"T12:2"),
        (b"2019", b"1970"),
        (b"Z", b""),
        (b"Z", b"+02:00"),
        (b'"room":', b'"room": '),
        (b'"room":', b'"version":2,"room":'),
        (b"}", b",}"),
        (b"}", b',"more":1}'),
        (b"}", b"e99}"),
        (b"}", b"0" * 5000 + b"}"),
        (b',"c', b'"c'),
        (b'min":5', b'min":6'),
        (b'"co2":', b'"co2":-'),
    ],
)
def test_one_odd_record_among_them_is_treated_as_it_would_be_alone(topic, old, new):
    *values, last = VALUES[topic]
    check_alike(topic, [*values, last.replace(old, new, 1)])


def held(minute, held_min, **values):
    row = np.array([list(values.values())], np.float64)
    return encode(Readings("lab", "desk", tuple(values), np.array([minute]), row, held_min=held_min))[1][0]


@pytest.mark.parametrize("held_min", [0, 17, None])
def test_a_bridges_held_values_are_read_by_columns_and_the_newest_gives_the_hold(held_min):
    values = [held(minute, 0, pir=1, voc=2) for minute in MINUTES[:10]]
    # The longest record lacks a channel. A late reading and a progress mark follow the newest values.
    values += [
        held(NOW - 2, 100, pir=1),
        held(NOW - 1, held_min, pir=1),
        held(NOW - 3, 9, pir=1),
        held(NOW, 0),
    ]
    assert read_columns(topics.READINGS, values, NOW)[0].held_min == held_min
    check_alike(topics.READINGS, values)
    for wrong in (b"-9", b"09", b"9.5", b"9999999999", b'"9"'):
        check_alike(topics.READINGS, [value.replace(b":9}", b":%b}" % wrong) for value in values])


@pytest.mark.parametrize("topic", VALUES)
def test_two_messages_in_one_record_are_refused(topic):
    *values, last = VALUES[topic]
    check_alike(topic, [*values, last + b"\n" + last.partition(b',"time":')[2]])


@given(st.sampled_from(list(VALUES)), st.data())
def test_so_is_a_record_with_any_bytes_changed(topic, data):
    values = list(VALUES[topic])
    place = data.draw(st.integers(0, len(values) - 1))
    start = len(values[place]) - data.draw(st.integers(0, len(values[place])))
    new = data.draw(st.text('0123456789-+.eE",:{} \n\\', max_size=2)).encode()
    values[place] = values[place][:start] + new + values[place][start + data.draw(st.integers(0, 2)) :]
    check_alike(topic, values)
