"""`corrfl` with faults on purpose. Each holds while a file of its name is in the folder FAULTS."""

import os
import sys
import time
from pathlib import Path

from corrfl_stream.cli.app import main
from corrfl_stream.federation.combiner.role import Combiner
from corrfl_stream.federation.worker.group import GroupWorker
from corrfl_stream.roles.outlook.room import OutlookRoom
from corrfl_stream.roles.sharing.role import Sharer
from corrfl_stream.services import reconnect
from corrfl_stream.services.kafka import feed, threads
from corrfl_stream.services.relay.service import Relay

FAULTS = Path(os.environ["FAULTS"])


def before(kind, method, act):
    sound = getattr(kind, method)

    def faulty(self, *arguments, **named):
        act(self)
        return sound(self, *arguments, **named)

    setattr(kind, method, faulty)


def raises(name, room=None):
    def act(self):
        if (FAULTS / name).exists() and (not room or self.roster.room == room):
            raise ZeroDivisionError(name)

    return act


def hangs(_):
    while (FAULTS / "combiner-hangs").exists():
        time.sleep(0.05)


before(GroupWorker, "advance", raises("worker-in-lab", "lab"))
before(GroupWorker, "heartbeat", raises("worker-in-lab", "lab"))
before(OutlookRoom, "advance", raises("outlook-in-lab", "lab"))
before(Sharer, "step", raises("sharer"))
before(Relay, "_sort", raises("relay"))
before(Combiner, "step", hangs)
# So that a test need not wait for minutes.
threads.STALL_S, feed.STUCK_S = 8, 3
reconnect.SETTLED_S, reconnect.LONGEST_FAULT_RETRY_S = 4, 1
sys.exit(main())
