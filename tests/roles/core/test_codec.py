import numpy as np
import pytest

from corrfl_schemas.weights import Kind, WeightsRecord
from corrfl_stream.federation.trainer.group import TrainerGroup
from corrfl_stream.roles.core.codec import Downlink, Link


def wandering(steps):
    return np.random.default_rng(0).normal(0, 0.01, (steps, 400)).cumsum(axis=0).astype(np.float32)


@pytest.mark.parametrize(
    ("precision", "error"), [("4bit", 0.004), ("8bit", 0.0003), ("16bit", 0.0003), ("exact", 0)]
)
def test_error_feedback_keeps_the_receiver_within_one_steps_rounding(precision, error):
    sender, receiver = Link(uplink=True), Link(uplink=True)
    for seq, weights in enumerate(wandering(100), 1):
        packed, base = sender.pack(weights, precision)
        record = WeightsRecord("r", "g", Kind.UPDATE, seq, seq, base, packed, "n")
        sender.unpack(record)
        received = receiver.unpack(WeightsRecord.parse(record.key, record.value))
        assert np.abs(received - weights).max() <= error


def test_what_compaction_keeps_of_the_downlink_is_always_enough_for_the_newest_model():
    member, compacted = TrainerGroup("r", "g", (), 400), {}
    for step, weights in enumerate(wandering(40), 1):
        record, sent = member.send(Kind.REBUILT, step * 40, weights, "4bit")
        compacted[record.key] = record
        newcomer = Downlink(step_min=40, size=400)
        for kept in sorted(compacted.values(), key=lambda r: r.seq):
            newcomer.receive(kept)
        assert np.array_equal(newcomer.in_effect(step * 40, made_since=0), sent)
    assert member.downlink_bytes < 0.8 * 40 * 400


def test_a_model_made_between_steps_takes_effect_at_the_next():
    member, downlink = TrainerGroup("r", "g", (), 400), Downlink(step_min=40, size=400)
    record, sent = member.send(Kind.REBUILT, 85, wandering(1)[0], "exact")
    downlink.receive(record)
    assert downlink.in_effect(119, made_since=0) is None
    assert np.array_equal(downlink.in_effect(120, made_since=0), sent)


def test_duplicates_that_stop_half_way_do_not_break_the_chain_of_changes():
    sender, receiver, records = Link(uplink=True), Link(uplink=True), []
    for seq, weights in enumerate(wandering(8), 1):
        packed, base = sender.pack(weights, "4bit")
        records.append(WeightsRecord("r", "g", Kind.UPDATE, seq, seq, base, packed, "n"))
        assert np.array_equal(receiver.unpack(records[-1]), sender.unpack(records[-1]))
        for duplicate in records[:3]:
            receiver.note_resent(duplicate)
