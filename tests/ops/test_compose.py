"""The compose files, as far as they can be checked with no Docker engine."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from corrfl_stream.demo.processes import Child, free_ports
from testbed import ROOT
from testbed.ops_tools import compose_config, program
from testbed.stack import CORRFL, Cluster, get, metric, wait_for

BASE = "--file=compose.yaml"
GROUPED = {f"{role}-m{number}" for role in ("producer", "worker") for number in (1, 2, 3)}
REPLAY = GROUPED | {"producer-labels", "referee"}
OURS = REPLAY | {"trainer", "monitor"}


@pytest.fixture(scope="module")
def services():
    return compose_config(BASE, "--profile=alerts", "--profile=bridge")["services"]


def test_every_container_is_pinned_checked_restarted_unprivileged_and_on_loopback(services):
    assert services.keys() == OURS | {"bridge", "worker", "kafka", "prometheus", "grafana", "alertmanager"}
    for service in services.values():
        assert re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        assert service["healthcheck"]["test"] and service["restart"] == "unless-stopped"
        assert service["user"] not in ("root", "0")
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert "deploy" not in service
    assert services["grafana"]["environment"]["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert services["grafana"]["environment"]["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"
    assert services["grafana"]["environment"]["GF_PLUGINS_PREINSTALL_AUTO_UPDATE"] == "false"


def test_the_bridge_brings_up_a_building_with_one_file_of_settings_and_no_replay(tmp_path):
    assert not {"bridge", "worker"} & compose_config(BASE)["services"].keys()
    (file := tmp_path / "building.toml").touch()
    services = compose_config(BASE, "--profile=bridge", CORRFL_BUILDING=str(file))["services"]

    def needs(name):
        return {name}.union(*map(needs, services[name].get("depends_on", ())))

    assert needs("bridge") == {"bridge", "worker", "trainer", "monitor", "kafka", "prometheus", "grafana"}
    for name in ("bridge", "worker", "trainer"):
        sources = {mount["target"]: mount["source"] for mount in services[name]["volumes"]}
        assert sources[services[name]["environment"]["CORRFL_CONFIG"]] == str(file)
    kept = [mount["target"] for mount in services["bridge"]["volumes"] if mount["type"] == "volume"]
    assert kept == [services["bridge"]["environment"]["CORRFL_STATE"]]


@pytest.mark.parametrize(
    ("profiles", "building", "more"),
    [
        ([], False, REPLAY),
        (["alerts"], False, REPLAY | {"alertmanager"}),
        (["bridge"], False, {"bridge", "worker"}),
        (["bridge"], True, {"bridge", "worker"}),
        (["bridge", "alerts"], True, {"bridge", "worker", "alertmanager"}),
    ],
)
def test_a_profile_starts_either_the_replay_or_a_building(tmp_path, profiles, building, more):
    (file := tmp_path / "building.toml").touch()
    variables = {"CORRFL_BUILDING": str(file)} if building else {}
    started = compose_config(BASE, *(f"--profile={name}" for name in profiles), **variables)["services"]
    assert started.keys() == {"kafka", "trainer", "monitor", "prometheus", "grafana"} | more


def test_every_file_that_is_bound_or_built_from_exists(services):
    mounts = [mount for service in services.values() for mount in service.get("volumes", [])]
    paths = [Path(mount["source"]) for mount in mounts if mount["type"] == "bind"]
    build = services["trainer"]["build"]
    paths.append(Path(build["context"], build["dockerfile"]))
    paths += [ROOT / line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"]
    home = services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    paths.append(ROOT / "ops" / Path(home).relative_to("/etc"))
    assert [path for path in paths if not path.exists()] == []


def test_the_gpu_override_gives_the_trainer_a_gpu_and_does_not_let_it_take_the_cpu():
    trainer = compose_config(BASE, "--file=compose.gpu.yaml")["services"]["trainer"]
    assert trainer["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert trainer["environment"]["CORRFL_DEVICE"] == "cuda" and trainer["environment"]["CORRFL_BOOTSTRAP"]


def test_one_variable_mounts_the_data_under_its_own_name(tmp_path):
    (data := tmp_path / "office 2").mkdir()
    services = compose_config(BASE, CORRFL_DATA=str(data))["services"]
    for name in ("producer-m1", "producer-labels", "referee"):
        (mount,) = services[name]["volumes"]
        assert mount["source"] == str(data) and mount["read_only"]
        assert Path(services[name]["environment"]["CORRFL_DATA"]) == Path(mount["target"])
        assert Path(mount["target"]).name == data.name


@pytest.mark.parametrize("mailing", [False, True])
def test_alertmanager_accepts_its_file_with_mail_or_with_no_receiver(tmp_path, mailing):
    mail = {
        "ALERT_MAIL": "to@example.org",
        "SMTP_FROM": "from@example.org",
        "SMTP_SERVER": "smtp.example.org:587",
    }
    variables = {f"CORRFL_{name}": value for name, value in mail.items() if mailing}
    content = compose_config(BASE, "--profile=alerts", **variables)["configs"]["alertmanager"]["content"]
    (tmp_path / "config.yml").write_text(content)
    subprocess.run([program("amtool"), "check-config", tmp_path / "config.yml"], check=True)
    assert ("to@example.org" in content) == mailing


@pytest.mark.parametrize(
    "channels", [["co2", "humidity"], ["co2", "humidity", "light", "pressure", "temperature"]]
)
def test_the_written_override_has_a_producer_and_a_worker_for_each_group(tmp_path, channels):
    shutil.copy(ROOT / "compose.yaml", tmp_path)
    (data := tmp_path / "hall $A").mkdir()
    for channel in channels:
        rows = [f"2024-01-01 {n // 60:02}:{n % 60:02},{500 + n % 7}" for n in range(300)]
        (data / f"{channel}.csv").write_text("\n".join([f"timestamp,{channel}", *rows]))
    subprocess.run([*CORRFL, "compose", data.name, "--timezone", "Europe/Oslo"], cwd=tmp_path, check=True)
    services = compose_config(folder=tmp_path)["services"]
    groups = [f"m{number}" for number in range(1, len(channels) + 1)]
    wanted = {f"{role}-{group}" for role in ("producer", "worker") for group in groups}
    assert {name for name in services if re.search(r"-m\d", name)} == wanted
    assert wanted <= services["producer-labels"]["depends_on"].keys()
    assert not (REPLAY | wanted) & compose_config("--profile=bridge", folder=tmp_path)["services"].keys()
    for group in [*groups, "labels"]:
        producer = services[f"producer-{group}"]
        assert producer["command"] == ["replay", "--group", group]
        assert producer["environment"]["CORRFL_TIMEZONE"] == "Europe/Oslo"
        sources = {mount["target"]: mount["source"] for mount in producer["volumes"]}
        # `config` prints a literal dollar as two.
        assert sources[producer["environment"]["CORRFL_DATA"]].replace("$$", "$") == str(data)


def test_an_override_of_the_users_own_is_not_overwritten(tmp_path):
    shutil.copy(ROOT / "compose.yaml", tmp_path)
    (own := tmp_path / "compose.override.yaml").write_text("services: {}\n")
    done = subprocess.run([*CORRFL, "compose", "."], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, own.read_text()) == (2, "services: {}\n")
    assert "Move it away" in done.stderr


@pytest.mark.slow
def test_our_services_run_on_their_own_commands_and_stopping_a_producer_is_an_outage(services, tmp_path):
    with Cluster(tmp_path) as cluster:
        cluster.ports = dict(zip(OURS, free_ports(*[0] * len(OURS)), strict=True))

        def command(name, arguments):
            """In the service's environment, with this machine's addresses for the containers'."""
            environment = services[name]["environment"] | {
                "CORRFL_BOOTSTRAP": cluster.kafka.bootstrap,
                "CORRFL_HTTP_HOST": "127.0.0.1",
                "CORRFL_HTTP_PORT": cluster.ports[name],
                "XDG_CACHE_HOME": tmp_path,
                "XDG_DATA_HOME": tmp_path,
            }
            return ["env", *(f"{k}={v}" for k, v in environment.items() if v is not None), *arguments]

        for names in (OURS - {"producer-labels"}, ["producer-labels"]):
            for name in names:
                run = command(name, [*CORRFL, *services[name]["command"]])
                cluster.services[name] = Child(name, run, tmp_path / f"{name}.log")
                cluster.services[name].start()
            cluster.ready()
        _, _, *check = services["trainer"]["healthcheck"]["test"]
        subprocess.run(command("trainer", [sys.executable, *check]), check=True)
        url = cluster.url("monitor")
        wait_for(lambda: metric(f"{url}/metrics", "corrfl_group_up") == 3, "all groups to be up")
        assert 'data="simulated"' in get(f"{url}/metrics")
        cluster.services["producer-m3"].process.terminate()
        assert cluster.services["producer-m3"].process.wait(30) == 0
        assert subprocess.run(
            command("producer-m3", [sys.executable, *check]), capture_output=True
        ).returncode
        wait_for(
            lambda: metric(f"{url}/metrics", "corrfl_rebuilt_models_total", group="m3"), "a model for m3"
        )
        assert metric(f"{url}/metrics", "corrfl_group_up", group="m3") == 0
