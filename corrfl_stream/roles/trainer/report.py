"""What the trainer reports of a room."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from corrfl_schemas.control import Roster
from corrfl_schemas.scores import GroupStatus, TrainerReport
from corrfl_stream.roles.membership.liveness import Liveness
from corrfl_stream.roles.trainer.member import Member

if TYPE_CHECKING:
    from corrfl_stream.learning.rebuild.rebuilding import Rebuilding


def report(
    roster: Roster,
    time: int,
    members: Mapping[str, Member],
    liveness: Liveness,
    rebuilding: "Rebuilding | None",
) -> TrainerReport:
    status = rebuilding.status() if rebuilding else None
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
    common = {"room": roster.room, "time": time, "roster": roster, "groups": groups}
    if not rebuilding or not status:
        return TrainerReport(**common, losses={}, correlations={}, device="cpu", rebuilds=False)
    from corrfl_stream.learning.rebuild.tensors import device_name

    return TrainerReport(
        **common,
        losses=status.losses,
        correlations=status.correlations,
        device=device_name(),
        warmup_left_min=max(0, rebuilding.recipe.warmup_min - rebuilding.observed_min),
    )
