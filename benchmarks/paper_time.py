"""The paper's experiment at d = 1 and MDF = 5 on a simulated year, start to finish."""

import resource
import subprocess
import tempfile
from pathlib import Path

from benchmarks.rows import row
from corrfl_producers.simulator import write_simulated
from testbed.stack import CORRFL

ONE_TRIAL = ["--d", "1", "--mdf", "5", "--ve", "1", "--seeds", "1", "--paper-only"]


def measure():
    with tempfile.TemporaryDirectory() as folder:
        write_simulated(data := Path(folder, "year"), 365, 1, 0)
        subprocess.run(
            [*CORRFL, "paper", data, "--out", Path(folder, "out"), *ONE_TRIAL],
            check=True,
            capture_output=True,
        )
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_s = usage.ru_utime + usage.ru_stime
    return [
        row(
            "corrfl paper, d = 1, MDF = 5, a simulated year",
            cpu_s,
            "CPU s",
            reach="30",
            holds=cpu_s <= 30,
        )
    ]
