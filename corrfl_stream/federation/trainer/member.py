"""What the trainer holds of one group: the weights that came up, and the models that went down."""

from dataclasses import dataclass, field

import numpy as np

from corrfl_schemas.scores import Outage
from corrfl_schemas.weights import Kind, WeightsRecord
from corrfl_stream.arrays import Weights
from corrfl_stream.learning.fedavg import fedavg, implausible
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.codec import Link, Precision

MOST_CHANGE_MIN = 240
"""An average that comes longer than this after the last weights is too far for a coarse change."""


@dataclass
class NodeUplink:
    link: Link = field(default_factory=lambda: Link(uplink=True))
    time: int = 0
    accepted: Weights | None = None
    accepted_time: int = 0


@dataclass
class Member:
    room: str
    name: str
    columns: tuple[str, ...]
    size: int
    nodes: dict[str, NodeUplink] = field(default_factory=dict)
    notice_time: int = 0
    observed: bool = False
    downlink: Link = field(default_factory=lambda: Link(uplink=False))
    sent_seq: int = 0
    sent_time: int = 0
    weights_time: int = 0
    """Like `sent_time`, but without marks. Those go where batches end, so no result may depend on them."""
    mark_bytes: int = 0
    outage: Outage | None = None
    room_bytes_at_outage: int = 0
    fallback: str | None = None
    uplink_bytes: int = 0
    uplink_weights: int = 0
    downlink_bytes: int = 0
    rebuilt_models: int = 0
    passed_on_time: int = 0
    """At a site, the minute of the last model that came from the trainer upstream."""

    @property
    def exchanged_bytes(self) -> int:
        """Up and down, without the marks."""
        return self.uplink_bytes + self.downlink_bytes - self.mark_bytes

    @property
    def dispatched(self) -> int:
        """The minute of its last weights that were accepted, or 0."""
        return max((node.accepted_time for node in self.nodes.values()), default=0)

    def newest_average(self) -> Weights:
        """The FedAvg of the minute `dispatched`, which must not be 0."""
        newest = [node.accepted for node in self.nodes.values() if node.accepted_time == self.dispatched]
        return fedavg([weights for weights in newest if weights is not None])

    def receive(self, record: WeightsRecord, recipe: Recipe) -> Weights | None:
        """A node's weights, or None if newer ones are here. Raises ValueError to refuse them."""
        if record.packed.count != self.size:
            raise ValueError(
                f"wrong shape: {record.packed.count} weights, not {self.size}; do the presets agree?"
            )
        node = self.nodes.setdefault(record.node, NodeUplink())
        if record.time <= node.time:
            return None
        node.time = record.time
        self.uplink_weights += record.packed.count
        weights = node.link.unpack(record)
        if weights is None:
            raise ValueError(f"a change from record {record.base}, which never came; waiting for a key frame")
        # Only now, so that the records after a change of MDF find the base that they are added to.
        if record.time % recipe.step_min:
            raise ValueError(f"not at a dispatch step of {recipe.step_min} minutes; do the MDFs agree?")
        steps = (record.time - node.accepted_time) // recipe.step_min
        if reason := implausible(recipe, weights, node.accepted, steps):
            raise ValueError(reason)
        node.accepted, node.accepted_time = weights, record.time
        return weights

    def send(
        self, kind: Kind, time: int, weights: Weights, precision: Precision, **rehearsal: float
    ) -> tuple[WeightsRecord, Weights]:
        """The record, and the weights as the group will have them."""
        if kind is Kind.AVERAGE and time - self.weights_time > MOST_CHANGE_MIN:
            self.downlink.restart()
        self.weights_time = time
        packed, base = self.downlink.pack(weights, precision)
        seq = self.sent_seq + 1
        record = self._count(
            WeightsRecord(self.room, self.name, kind, time, seq, base, packed, "", **rehearsal)
        )
        sent = self.downlink.unpack(record)
        assert sent is not None and np.isfinite(sent).all()
        return record, sent

    def mark(self, time: int) -> WeightsRecord:
        record = WeightsRecord(self.room, self.name, Kind.MARK, time, self.sent_seq + 1)
        self.mark_bytes += record.size_bytes
        return self._count(record)

    def _count(self, record: WeightsRecord) -> WeightsRecord:
        self.sent_seq, self.sent_time = record.seq, record.time
        self.downlink_bytes += record.size_bytes
        return record
