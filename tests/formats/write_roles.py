"""Samples of every role's parts, which `write_samples.py` writes with the release's own test rigs."""

import zipfile

from corrfl_producers.replay import rosters_of
from corrfl_schemas.control import OutageOrder
from corrfl_stream.federation.trainer.averager import Averager
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.saving import save
from corrfl_stream.roles.sharing.role import Sharer
from corrfl_stream.settings.learning import Learning
from testbed.plain_sender import live, send
from testbed.rooms import START, small_room
from testbed.sharing_rooms import bare, teacher
from testbed.world import Process, World

REPLAY_SAVED_AT_MIN = 320
SHARING_SAVED_AT_MIN = 2200


def replay_with_an_outage():
    return World(
        [small_room(600)], orders=[OutageOrder(room="lab", group="m3", start=START + 250, end=START + 450)]
    )


def replay_that_shares():
    """The room `a` teaches `bare`, which has no CO₂ sensor. An averager stands in for the trainer."""
    world = World(rooms := [teacher("a"), bare()], Learning(), referee=False, server=Averager)
    world.topics.clear()
    world.publish(rosters_of(rooms, speed=None))
    world.processes["sharing"] = Process(world, lambda: Sharer(Recipe(), Timeouts()))
    return world


def write_parts(path, roles):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for role in roles:
            for number, part in enumerate(save(role)):
                archive.writestr(f"{role.name}/{number}", part)


def write_world(path, world):
    """Every role first reads all that there is, as the topics are not stored with the parts."""
    while behind := [process for process in world.processes.values() if process.behind]:
        for process in behind:
            process.turn()
    write_parts(path, [process.role for process in world.processes.values()])


def write_roles(folder):
    write_world(folder / "roles.zip", replay_with_an_outage().run(REPLAY_SAVED_AT_MIN / 8))
    write_world(folder / "sharing-roles.zip", replay_that_shares().run(SHARING_SAVED_AT_MIN / 40, 40))
    world = send(send(live(), range(100)), range(100, 118), nodes="abd")
    write_world(folder / "live-roles.zip", send(world, range(118, 120), nodes="abde"))
