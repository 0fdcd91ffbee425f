"""What the trainer does about a missing group: rebuild it, publish, and in a replay brief the referee."""

from dataclasses import dataclass

import numpy as np

from corrfl_schemas.control import Roster
from corrfl_schemas.messages import Message
from corrfl_schemas.scores import Brief, Outage
from corrfl_schemas.upstream import GroupRecord, RebuiltModel
from corrfl_schemas.weights import Kind, WeightsRecord
from corrfl_stream.arrays import Weights
from corrfl_stream.federation.trainer.member import Member
from corrfl_stream.learning.fedavg import implausible
from corrfl_stream.learning.forecast.learner import start_weights
from corrfl_stream.learning.rebuild.peer_rebuilding import PeerRebuilding
from corrfl_stream.learning.rebuild.progress import Progress
from corrfl_stream.learning.rebuilder import View
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.codec import Precision, key_frame


@dataclass(frozen=True)
class Outages:
    """Acts on a room's state for one batch, and keeps none of its own."""

    recipe: Recipe
    roster: Roster
    members: dict[str, Member]
    rebuilding: PeerRebuilding
    precision: Precision
    out: list[Message]

    def begin(self, group: str, since: int) -> None:
        member = self.members[group]
        member.outage, member.room_bytes_at_outage = Outage(group=group, start=since), self._room_bytes()
        member.downlink.restart()
        self.rebuilding.begin(group)

    def rebuild(self, group: str, minute: int) -> None:
        member = self.members[group]
        # While a trainer upstream keeps up, a site waits for its model.
        if not member.outage or member.passed_on_time >= max(
            member.outage.start, minute - self.recipe.step_min
        ):
            return
        if member.observed and member.dispatched and group not in self.rebuilding.progress:
            # A site's state of version 2 has the group's last weights, but no rebuilding.
            self.rebuilding.progress[group] = Progress.start(View(member.columns, member.newest_average()))
            self.rebuilding.begin(group)
        if member.observed and group in self.rebuilding.outages:
            rebuilt = self.rebuilding.rebuild(group)
            published, candidates = rebuilt.published, rebuilt.candidates
            share, coverage, member.fallback = rebuilt.share, rebuilt.coverage, rebuilt.fallback
        else:
            published = start_weights(self.recipe, self.roster.groups[group].channels)
            candidates = dict.fromkeys(("frozen", "corrfl"), published)
            share, coverage, member.fallback = 0.0, 0.0, "the group never dispatched"
        # Frozen weights are scored as the downlink carries them, so that falling back changes nothing.
        frozen = key_frame(candidates["frozen"], self.precision).numbers()
        sent = self._publish(member, minute, frozen if member.fallback else published, share, coverage)
        models = {name: sent if np.array_equal(w, published) else w for name, w in candidates.items()}
        self._brief(member, minute, {"published": sent} | models | {"frozen": frozen})

    def pass_on(self, record: WeightsRecord, fallback: str | None) -> None:
        """A model from upstream, unless it is a repeat, or comes too late. Raises ValueError to refuse it."""
        member, weights = self.members[record.group], record.packed.numbers()
        if record.packed.is_change or record.packed.count != member.size:
            raise ValueError(f"the model for {member.name} is not a key frame of {member.size} weights")
        if reason := implausible(self.recipe, weights, None, 0):
            raise ValueError(f"the model for {member.name}: {reason}")
        if member.outage and record.time >= max(
            member.outage.start, member.sent_time, member.passed_on_time + 1
        ):
            member.fallback, member.passed_on_time = fallback, record.time
            self._publish(member, record.time, weights, record.corrfl_share, record.coverage)

    def _publish(
        self, member: Member, minute: int, weights: Weights, share: float, coverage: float
    ) -> Weights:
        """Returns the weights as the group will have them."""
        assert member.outage
        if self.roster.site:
            member.downlink.restart()  # The site may miss any model.
        record, sent = member.send(
            Kind.REBUILT, minute, weights, self.precision, corrfl_share=share, coverage=coverage
        )
        self.out.append(self._for_site(record, member) if self.roster.site else record)
        member.rebuilt_models += 1
        count, so_far = member.outage.rebuilt_models + 1, member.outage.corrfl_share
        facts = {
            "rebuilt_models": count,
            "frozen_models": member.outage.frozen_models + bool(member.fallback),
            "corrfl_share": so_far + (share - so_far) / count,
        }
        member.outage = member.outage.model_copy(
            update=facts | ({"coverage": coverage} if count == 1 else {})
        )
        return sent

    def _for_site(self, record: WeightsRecord, member: Member) -> RebuiltModel:
        return RebuiltModel(
            room=self.roster.room,
            start=self.roster.start,
            dispatched=member.dispatched or self.roster.start,
            record=GroupRecord.of(record),
            fallback=member.fallback,
        )

    def end(self, group: str, since: int, minute: int) -> None:
        member = self.members[group]
        self.rebuilding.end(group)
        self._brief(member, minute, {}, end=since)
        member.outage = member.fallback = None

    def finish(self, minute: int) -> None:
        """The end of a replay ends the scoring of its outages. The groups stay missing."""
        for member in self.members.values():
            if member.outage:
                self._brief(member, minute, {}, end=minute)

    def _brief(self, member: Member, minute: int, models: dict[str, Weights], end: int | None = None) -> None:
        if self.roster.replay and member.outage:
            so_far = {"end": end, "bytes": self._room_bytes() - member.room_bytes_at_outage}
            packed = {name: weights.astype("<f4").tobytes() for name, weights in models.items()}
            outage = member.outage.model_copy(update=so_far)
            self.out.append(Brief(room=self.roster.room, time=minute, outage=outage, models=packed))

    def _room_bytes(self) -> int:
        return sum(member.exchanged_bytes for member in self.members.values())
