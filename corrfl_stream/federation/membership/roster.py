"""A live room's roster. Workers describe the nodes, and the trainer alone revises it."""

from collections.abc import Collection, Mapping

from corrfl_schemas import topics
from corrfl_schemas.control import Group, ListedNode, Roster, name_groups
from corrfl_schemas.limits import MAX_GROUPS, MAX_NODES
from corrfl_schemas.liveness import DeadLetter, Event, Newcomer, Sighting
from corrfl_schemas.messages import Message


def revise(known: Roster | None, sighting: Sighting, out: list[Message]) -> Roster | None:
    """The roster with the sighted changes that the limits allow, or None if nothing would change."""
    roster = known or Roster(room=sighting.room, revision=0, start=sighting.start, groups={})
    listings = _placed(roster, sighting.nodes, sighting.gone, out)
    groups = _grouped(roster, listings)
    slowest_min = max((listing.interval_min for listing in listings.values()), default=1)
    label_interval_min = sighting.label_interval_min or (known.label_interval_min if known else slowest_min)
    if groups == roster.groups and (not known or label_interval_min == known.label_interval_min):
        return None
    revised = {"revision": roster.revision + 1, "names_used": roster.last_number}
    return roster.model_copy(update=revised | {"groups": groups, "label_interval_min": label_interval_min})


def _placed(
    roster: Roster, sighted: Mapping[str, Newcomer], gone: Collection[str], out: list[Message]
) -> dict[str, ListedNode]:
    """Each node's listing after the sighting. A change that would pass a limit is left out."""
    listings = {node: roster.listing(node) for node in roster.channels_by_node if node not in gone}
    for node, seen in sorted(sighted.items()):
        tried = listings | {node: ListedNode(tuple(sorted(seen.channels)), seen.interval_min)}
        if len(tried) <= MAX_NODES and len({listing.channels for listing in tried.values()}) <= MAX_GROUPS:
            listings = tried
        elif node in listings:
            reason = f"{node}: a room has at most {MAX_GROUPS} groups, so its new channels are not used"
            out.append(DeadLetter(topic=topics.READINGS, room=roster.room, reason=reason))
    return listings


def _grouped(roster: Roster, listings: Mapping[str, ListedNode]) -> dict[str, Group]:
    """The nodes, grouped by their channels. A group formed by nodes that left another keeps its worker."""
    named = {group.channels: name for name, group in roster.groups.items()}
    groups = {}
    names = name_groups((x.channels for x in listings.values()), named, roster.last_number)
    for channels, name in names.items():
        if nodes := {node: x.interval_min for node, x in listings.items() if x.channels == channels}:
            origin = name if name in roster.groups else next(filter(None, map(roster.group_of, nodes)), name)
            worker = roster.worker_of(origin) if origin in roster.groups else name
            groups[name] = Group(channels=channels, nodes=nodes, worker=None if worker == name else worker)
    return groups


def changes(old: Roster, new: Roster, minute: int, why_gone: str) -> list[Event]:
    """What happened to the nodes that the room had. A new group is announced by its first reading."""
    events = []
    for node in old.channels_by_node:
        about = {"room": new.room, "node": node, "time": minute}
        if not (group := new.group_of(node)):
            events.append(Event(kind="node_retired", group=old.group_of(node), detail=why_gone, **about))
        elif (was := old.listing(node)) != (now := new.listing(node)):
            detail = (
                f"{node} reports every {now.interval_min} minutes, not {was.interval_min}."
                if now.channels == was.channels
                else f"{node} has {', '.join(now.channels)}, not {', '.join(was.channels)}."
            )
            events.append(Event(kind="node_changed", group=group, detail=detail, **about))
    return events
