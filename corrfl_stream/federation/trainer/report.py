"""What the trainer reports of a room."""

from collections.abc import Mapping

from corrfl_schemas.control import Roster
from corrfl_schemas.scores import GroupStatus, TrainerReport
from corrfl_stream.federation.membership.liveness import Liveness
from corrfl_stream.federation.trainer.member import Member
from corrfl_stream.learning.rebuild.peer_rebuilding import PeerRebuilding


def report(
    roster: Roster,
    time: int,
    members: Mapping[str, Member],
    liveness: Liveness,
    rebuilding: PeerRebuilding,
) -> TrainerReport:
    # A site that keeps its groups to itself gives the autoencoder nothing, so its figures would be old.
    status = None if roster.site and not members else rebuilding.status()
    groups = {}
    for name, member in members.items():
        presence = liveness.groups[name]
        groups[name] = GroupStatus(
            state="up" if presence.up else "waiting" if presence.reporting is None else "missing",
            uplink_bytes=member.uplink_bytes,
            uplink_weights=member.uplink_weights,
            downlink_bytes=member.downlink_bytes,
            rebuilt_models=member.rebuilt_models,
            coverage=status.coverage.get(name, 0) if status else 0,
            corrfl_share=status.share.get(name, 0) if status else 0,
            fallback=member.fallback,
            outage=member.outage,
        )
    return TrainerReport(
        room=roster.room,
        time=time,
        roster=roster,
        groups=groups,
        losses=status.losses if status else {},
        correlations=status.correlations if status else {},
        device=status.device if status else "cpu",
        warmup_left_min=max(0, rebuilding.recipe.warmup_min - rebuilding.observed_min),
        rebuilds=status is not None,
    )
