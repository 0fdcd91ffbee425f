"""`corrfl` with its clock set back to the simulated rooms' time, and its hourly checkpoints brought forward.

python service.py BACK_S CHECKPOINT_EVERY_S COMMAND ...

It is run as a file, since importing its package would load torch into every service.
"""

import sys
import time

if __name__ == "__main__":
    back_s, every_s, wall_clock = float(sys.argv.pop(1)), float(sys.argv.pop(1)), time.time
    time.time = lambda: wall_clock() - back_s

    from corrfl_stream.cli.app import main
    from corrfl_stream.services.kafka import pacing

    pacing.CHECKPOINT_EVERY_S = every_s
    main()
