"""The small install, made by the documented command in a fresh environment."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest

from corrfl_stream.demo.processes import Child, free_ports, stop
from testbed import ROOT
from testbed.mosquitto import Mosquitto, Peer
from testbed.stack import get, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    (command,) = re.findall(r"^pip install .*", (ROOT / "docs/home-assistant.md").read_text(), re.MULTILINE)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", *shlex.split(command)[1:], "--quiet"], cwd=ROOT, check=True)
        yield folder


def test_it_takes_under_150_mb_without_bytecode_and_has_no_torch_faust_or_compiler(environment):
    assert sum(path.lstat().st_size for path in environment.rglob("*") if path.suffix != ".pyc") < 150e6
    listed = subprocess.check_output([environment / "bin/pip", "list", "--format=json"])
    names = {package["name"].lower().replace("_", "-") for package in json.loads(listed)}
    assert "corrfl-stream" in names and not names & {"torch", "faust-streaming", "numba"}


def test_it_has_what_upstream_needs(environment, tmp_path):
    modules = "corrfl_stream.services.upstream.client"
    subprocess.run([environment / "bin/python", "-c", f"import {modules}"], cwd=tmp_path, check=True)


def test_it_runs_as_the_systemd_unit_starts_it_and_exports_and_retires(environment, tmp_path):
    """With this test's folders for the unit's, and the empty lines that stand for absent passwords."""
    unit = (ROOT / "ops/systemd/corrfl.service").read_text().replace("/opt/corrfl", str(environment))
    for folder in ("/etc/corrfl", "/run/credentials/%n", "%S"):
        unit = unit.replace(folder, str(tmp_path))
    for credential in re.findall(r"^SetCredential=(.*):\\n$", unit, re.MULTILINE):
        (tmp_path / credential).write_text("\n")
    words = " ".join(
        re.findall(r"^Environment=(.*)", unit, re.M) + re.findall(r"^ExecStart=(.*)", unit, re.M)
    )
    as_systemd = ["env", "-C", str(tmp_path), f"CREDENTIALS_DIRECTORY={tmp_path}"]
    site = Child("site", [*as_systemd, *shlex.split(words)], tmp_path / "site.log")
    (port,) = free_ports(0)

    def answer(path):
        assert site.status is None, site.log.read_text()
        return get(f"http://127.0.0.1:{port}/{path}")

    def corrfl(*arguments):
        command = [environment / "bin/corrfl", *arguments, "--state", tmp_path / "corrfl"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    with Mosquitto(tmp_path) as broker, Peer(broker) as peer:
        settings = [f'mqtt = "{broker.address}"', f"http_port = {port}", 'sensors.office = ["air"]']
        (tmp_path / "building.toml").write_text("\n".join(settings))
        site.start()
        try:
            wait_for(lambda: answer("readyz"), "the site", 300)
            peer.say("air", json.dumps({"co2": 1234}))
            wait_for(
                lambda: any(b'"measured"' in heard.payload for heard in peer.on("corrfl/office/outlook")),
                "the first outlook",
                120,
            )
            outlook = json.loads(peer.on("corrfl/office/outlook")[-1].payload)
            assert (outlook["ahead"][0]["co2"], outlook["ventilate"]) == (1234, True)
            assert "office" in answer("") and 'room="office"' in answer("metrics")
            # No node has joined after one reading, so all that shows is that it has what it imports.
            exported = corrfl("export", "--out", "models")
            assert not re.search("Traceback|small install", exported.stderr), exported.stderr
            assert corrfl("retire", "office").returncode == 0
        finally:
            stop([site], 30)
    assert site.status == 0, site.log.read_text()


@pytest.mark.parametrize(
    "command",
    ["demo", "backtest .", "inspect .", "simulate rooms", "trainer", "monitor", "compose ."],
)
def test_a_command_that_needs_the_rest_says_how_to_get_it(environment, tmp_path, command):
    (port,) = free_ports(0)
    done = subprocess.run(
        [environment / "bin/corrfl", *command.split()],
        cwd=tmp_path,
        env=os.environ | {"CORRFL_BOOTSTRAP": f"127.0.0.1:{port}"},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    assert "pip install -c constraints.txt ." in done.stderr
