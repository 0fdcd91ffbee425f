"""`corrfl` with the commit order broken on purpose: outputs first, and it dies before the journal."""

import os
import signal
from pathlib import Path

from corrfl_stream.cli.app import main
from corrfl_stream.services.kafka.runner import Runner
from corrfl_stream.services.kafka.sink import send

DIED = Path(os.environ["DIED_FILE"])


async def commit_in_two(self, outputs):
    for outgoing in (outputs, self.checkpoints.journal(self.unwritten)):
        async with self.transactional.transaction():
            await send(self.transactional, outgoing)
        if not DIED.exists():
            DIED.touch()
            os.kill(os.getpid(), signal.SIGKILL)
    self.unwritten = []


Runner._commit = commit_in_two
main()
