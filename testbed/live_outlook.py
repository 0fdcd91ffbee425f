"""The outlook role in a live room, on a wall clock that the test moves."""

import numpy as np

from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.outlook import Outlooks
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.outlook.role import OutlookMaker
from testbed.rooms import START


def label(minute):
    return Labels("lab", np.array([START + minute]), np.array([600.0 + minute % 7 * 3]))


def motion(minute, node="door"):
    return Readings("lab", node, ("pir",), np.array([START + minute]), np.array([[float(minute % 3)]]))


class Live:
    def __init__(self):
        self.role, self.listened_s, self.wall_s = OutlookMaker(Recipe(), Timeouts()), 0, 0
        self.outlooks, self.delays_s = [], []

    def hear(self, *messages):
        for message in self.role.step(messages, self.listened_s, True, START + (self.wall_s + 30) // 60):
            for outlook in message.each() if isinstance(message, Outlooks) else ():
                self.outlooks.append(outlook)
                self.delays_s.append(self.wall_s - (outlook.time - START) * 60)

    def wait(self, seconds):
        for _ in range(0, seconds, 10):
            self.listened_s, self.wall_s = self.listened_s + 10, self.wall_s + 10
            self.hear()

    def run(self, minutes, sends=lambda minute: []):
        for _ in range(minutes):
            for message in sends(self.wall_s // 60):
                self.hear(message)
            self.wait(60)
        return self

    @property
    def minutes(self):
        return [outlook.time - START for outlook in self.outlooks]
