"""The product as pip installs it, run from outside the checkout."""

import json
import os
import subprocess
import sys
import sysconfig

import pytest

from testbed import ROOT


@pytest.mark.slow
def test_the_wheel_holds_all_that_demo_and_backtest_need(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        return done.stdout

    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
    )
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    packages = next(tmp_path.glob("env/lib/*/site-packages"))
    run(sys.executable, "-m", "zipfile", "-e", next(tmp_path.glob("*.whl")), packages)
    # The dependencies are borrowed. A path named in a .pth file has its own .pth files ignored, and with
    # them the checkout.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    python = tmp_path / "env/bin/python"
    modules = "corrfl_stream, corrfl_schemas, corrfl_producers"
    where = run(python, "-c", f"import {modules}; print(*(m.__file__ for m in ({modules})), sep='\\n')")
    assert all(line.startswith(str(packages)) for line in where.splitlines())

    corrfl = [python, "-m", "corrfl_stream"]
    run(*corrfl, "simulate", "data", "--days", "1")
    offline = json.loads(run(*corrfl, "backtest", "data", "--json", "--report", "report.html"))
    live = json.loads(
        run(*corrfl, "demo", "data", "--json", "--speed", "max", "--exit-when-done").splitlines()[-1]
    )
    assert live["rooms"]["room00"]["live"] == offline["rooms"]["room00"]["live"]
    tracked = {
        path.relative_to(ROOT)
        for path in (ROOT / "corrfl_stream").rglob("*.*")
        if "__pycache__" not in path.parts
    }
    assert [path for path in tracked if not (packages / path).exists()] == []
