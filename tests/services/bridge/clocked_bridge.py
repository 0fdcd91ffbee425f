"""`corrfl`, with a bridge whose clock is the minute that a file holds."""

import os
from functools import partial
from pathlib import Path

from corrfl_stream.cli.app import main
from corrfl_stream.services.bridge import service

service.Bridge = partial(service.Bridge, clock=lambda: 60.0 * int(Path(os.environ["CLOCK_FILE"]).read_text()))
main()
