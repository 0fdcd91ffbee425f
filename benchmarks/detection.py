"""From `kill -9` to `corrfl_group_up` at 0, in the demo as a user runs it.

python -m benchmarks.detection DATA      on other data than the simulated room
"""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.rows import row
from corrfl_producers.simulator import write_simulated
from corrfl_stream.roles.core.timing import MIN_TIMEOUT_S
from testbed.stack import RunningDemo, metric, wait_for

ROUNDS = {"producer-m3": 8, "worker-m3": 3}


def kill_until_noticed_s(process, metrics_url):
    """Kill one of m3's processes, and time how long it takes until m3 is down in every room."""
    killed_s = time.monotonic()
    process.send_signal(signal.SIGKILL)
    # Scraping sooner would only take processor time from the services.
    time.sleep(MIN_TIMEOUT_S - 0.5)
    wait_for(lambda: metric(metrics_url, "corrfl_group_up", group="m3") == 0, "m3 to go down", every_s=0.05)
    return time.monotonic() - killed_s


def _kill_again_and_again(demo, name, started):
    """How long each kill took to show."""
    victim, noticed_s = psutil.Process(demo.pids[name]), []
    command = victim.cmdline()
    for _ in range(ROUNDS[name]):
        wait_for(lambda: demo.metric("corrfl_group_up") == 3, "every group to be up")
        time.sleep(2)
        noticed_s.append(kill_until_noticed_s(victim, demo.up["metrics_url"]))
        started.append(victim := subprocess.Popen(command, stderr=subprocess.DEVNULL))
    return noticed_s


def measure(data=None):
    started = []
    with tempfile.TemporaryDirectory() as folder:
        if not data:
            write_simulated(data := Path(folder, "data"), 14, 1, 0)
        with RunningDemo(folder, data, "--no-restart", "--speed", 3600) as demo:
            try:
                worst_s = {
                    name: max(_kill_again_and_again(demo, name, started)) - MIN_TIMEOUT_S for name in ROUNDS
                }
            finally:
                for process in started:
                    process.kill()
                    process.wait()
    return [
        row(
            f"kill -9 of {name} to corrfl_group_up 0, less the timeout, worst of {ROUNDS[name]}",
            late_s,
            "s",
            reach="under 1",
            holds=late_s < 1,
        )
        for name, late_s in worst_s.items()
    ]


if __name__ == "__main__":
    for result in measure(sys.argv[1]):
        print(f"{result['measure']}: {result['value']:.2f} s")
