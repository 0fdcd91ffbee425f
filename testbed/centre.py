"""Sites joined to a trainer with no broker between them. Every message goes through its real encoding."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from corrfl_schemas import topics
from corrfl_schemas.decode import decode
from corrfl_schemas.encode import encode
from corrfl_schemas.liveness import DeadLetter
from corrfl_schemas.messages import topic_of
from corrfl_schemas.upstream import RoomList
from corrfl_schemas.weights import Encoding, Kind, Packed, WeightsRecord
from corrfl_stream.federation.trainer.role import Trainer
from corrfl_stream.roles.core.codec import Link
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.sharing.role import Sharer
from corrfl_stream.services.monitor.board import Board
from corrfl_stream.services.relay.relay import SiteRelay, answers, settings_of
from corrfl_stream.settings.learning import Learning
from testbed.site_stand import START, Stand

LEARNING = Learning(mdf=1, cycle=16, warmup=60, method="corrfl")
MOTION = ("lab/desk", "lab/door")
"""The topics of the group m1, which measures no CO₂."""


def site(folder, name="north", learning=LEARNING, weights=True, **settings):
    """Its devices are silent as soon as they stop. `weights` is --upstream-weights."""
    stand = Stand(folder / (name or "alone"), learning=learning, name=name, hold=0, **settings)
    stand.passed_on = set()
    if name:
        stand.site.mailbox.sends_weights = weights
        publish = stand.side.publish

        def note(record):
            publish(record)
            if isinstance(record, WeightsRecord) and record.kind is Kind.REBUILT:
                members = stand.rooms[record.room].averager.rooms[record.room].groups
                if members[record.group].passed_on_time == record.time:
                    stand.passed_on.add(record.value)

        stand.side.publish = note
    return stand


class Record(NamedTuple):
    key: bytes
    value: bytes
    timestamp: int
    offset: int = 0


class Centre:
    def __init__(self, learning=LEARNING):
        self.trainer = Trainer(learning.recipe, Timeouts(), learning.precision)
        self.sharer = Sharer(learning.recipe, Timeouts())
        self.board, self.minute = Board(), START
        self.stands, self.relays = {}, {}
        self.sent, self.topics = defaultdict(list), defaultdict(list)
        """By site what it sent, and by topic what the centre wrote."""

    def join(self, stand):
        self.stands[stand.site.mailbox.site] = stand
        stand.site.mailbox.open()
        stand.site.look()
        self.carry()
        return stand

    def cut(self, stand):
        stand.site.mailbox.close("Cut.")

    def run(self, minutes, but=None):
        """`but` has, by site, the topics that stay silent."""
        for _ in range(minutes):
            for name, stand in self.stands.items():
                stand.run(1, (but or {}).get(name, ()))
            self.carry()
        return self

    def carry(self):
        self.minute = max(stand.minute for stand in self.stands.values())
        for name, stand in self.stands.items():
            self.hear(name, stand.site.mailbox.send())

    def hear(self, site, values):
        self.sent[site] += values
        relay = self.relays.setdefault(site, SiteRelay(site))
        relayed = list(filter(None, (relay.up(Record(b"", value, 60_000 * self.minute)) for value in values)))
        if site in self.stands and any(isinstance(message, RoomList) for message in relayed):
            self.deliver(site, settings_of(self.trainer.recipe))
        taken = decode(topics.FROM_SITES, self.write(relayed)[topics.FROM_SITES])
        made = self.trainer.step(taken, 60.0 * (self.minute - START), caught_up=True)
        written = self.write(made + self.trainer.reports())
        written |= self.write(
            self.sharer.step(decode(topics.ROOM_WEIGHTS, written[topics.ROOM_WEIGHTS]), 0, False)
        )
        for topic in (topics.TO_SITES, topics.SHARED_WEIGHTS):
            for to, answer in answers(topic, written[topic]):
                self.deliver(to, answer)

    def deliver(self, site, message):
        if site in self.stands and not (mailbox := self.stands[site].site.mailbox).failure:
            mailbox.deliver(message.model_dump_json().encode())

    def write(self, messages):
        written = defaultdict(list)
        for message in messages:
            key, (value,) = encode(message)
            record, topic = Record(key, value, 60_000 * self.minute), topic_of(message)
            written[topic].append(record)
            self.topics[topic].append(message)
            if topic in (topics.SCORES, topics.EVENTS):
                self.board.read(topic, record)
        return written

    @property
    def refusals(self):
        letters = [*self.topics[topics.DEAD_LETTERS], *self.board.letters]
        return [letter.reason for letter in letters if isinstance(letter, DeadLetter)]

    def events(self, room):
        return [(event.kind, event.group) for event in self.topics[topics.EVENTS] if event.room == room]


def rebuilt(stand, own=False):
    """The centre's rebuilt models that it has published on MQTT, or its own, each with all its weights."""
    link, models = Link(uplink=False), []
    for value in stand.published[topics.MODELS]:
        record = WeightsRecord.parse(b"lab/m1/", value)
        if record.kind is not Kind.REBUILT:
            continue
        # After a restart, the key frame may be one that the site published before.
        if (weights := link.unpack(record)) is not None:
            record = replace(record, packed=Packed.of(weights, Encoding.FLOAT32))
        models += [record] * ((value in stand.passed_on) != own)
    return models
