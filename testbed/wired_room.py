"""A simulated room wired to a site: MQTT payloads go in, and its fan follows what is published."""

import json
from copy import deepcopy
from functools import cache

from corrfl_schemas import topics
from corrfl_schemas.outlook import Outlook
from corrfl_stream.air import Controller
from corrfl_stream.air.stored import LearnedAir
from corrfl_stream.roles.warm_start import SavedState
from corrfl_stream.settings.learning import Learning
from corrfl_stream.storage.parts import to_part
from testbed.plants import DAY, MONDAY, PLANTS, Room, lessons, only, play, sleepers, stepping
from testbed.site_stand import Stand

TRAINED = 14 * DAY
CROWDS = {"classroom": lessons, "office": lessons, "bedroom": sleepers}


@cache
def _trained(plant, devices):
    room, controller = Room(PLANTS[plant], CROWDS[plant](seed=3, weeks=5)), Controller("lab")
    play(room, stepping(controller), TRAINED, only(*devices))
    return room, controller


def trained(plant="classroom", devices=("wall", "door")):
    """The room and its controller after two weeks with the fan wired."""
    return deepcopy(_trained(plant, devices))


def saved(**controllers):
    """What these rooms have learned, for `--warm-start`."""
    parts = {name: to_part(LearnedAir, controller.state.learned) for name, controller in controllers.items()}
    return SavedState(Learning().recipe, {"outlook": parts})


class WiredSite:
    """It is a `decide` for `play`. The devices are the room lab's, and publish JSON on lab/NAME."""

    def __init__(self, folder, room, devices=("wall", "door"), warm=None, others=""):
        self.folder, self.warm, self.others = folder, warm, others
        self.labels = {}
        """By minute, what was published on lab/label."""
        self.start(MONDAY + room.minute, devices)

    def start(self, minute, devices):
        listed = "lab=" + ",".join(f"lab/{device}" for device in devices) + self.others
        self.devices, self.stand = devices, Stand(self.folder, minute, listed, Learning(), warm=self.warm)
        outbox = self.stand.side._outbox
        add_figure = outbox.add_figure

        def keep(room, what, payload, minute):
            if (room, what) == ("lab", "label"):
                self.labels[minute - MONDAY] = json.loads(payload)["co2"]
            add_figure(room, what, payload, minute)

        outbox.add_figure = keep

    def restart(self, devices=None, killed=True):
        (self.stand.die if killed else self.stand.stop)()
        self.start(self.stand.minute, devices or self.devices)

    def __call__(self, minute, said):
        stand = self.stand
        assert minute == stand.minute
        for device, values in said.items():
            payload = {"occupancy" if name == "pir" else name: value for name, value in values.items()}
            stand.side.gateway.hear(f"lab/{device}", json.dumps(payload).encode())
        stand.minute, stand.steady_s = minute + 1, stand.steady_s + 60
        stand.side.close_minutes()
        published = map(Outlook.model_validate_json, reversed(stand.published[topics.OUTLOOK]))
        outlook = next(outlook for outlook in published if outlook.room == "lab")
        assert outlook.time == minute
        return outlook

    def events(self, *kinds):
        shown = self.stand.site.board.ledger.rooms["lab"].events
        return [(event.kind, event.node) for event in shown if event.kind in kinds]


def wired(folder, plant="classroom", devices=("wall", "door"), listed=None):
    """A trained room, and a site that goes on from what it has learned, at 00:00 on a Monday."""
    room, controller = trained(plant, devices)
    return room, WiredSite(folder, room, listed or devices, saved(lab=controller))
