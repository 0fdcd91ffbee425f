"""Starts Home Assistant's core, under its own Python, so that it talks to nothing but loopback.

Its own command loads analytics, looks up its address toward a public one, and falls back to serving on every
address. Usage: launch.py FOLDER HTTP_PORT. Once it runs, it writes an API token to FOLDER/token.
"""

import asyncio
import json
import signal
import sys
from pathlib import Path

from homeassistant import bootstrap, config, core, loader
from homeassistant.auth.const import GROUP_ID_ADMIN
from homeassistant.components.http import config as http
from homeassistant.components.network import util as network

LOOPBACK = "127.0.0.1"


class SkippingLoop(asyncio.SelectorEventLoop):
    """Its timers can be brought forward, so that a test need not wait minutes for an entity to expire."""

    skipped_s = 0

    def time(self):
        return super().time() + self.skipped_s


def keep_to_loopback(event, arguments):
    """Should another version reach further, it fails before it does."""
    if event == "socket.bind" and arguments[1] == ("", 0):
        return  # The MQTT client leaves its own end to the system, and then connects.
    if event in ("socket.bind", "socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0]
    else:
        return
    if host not in (LOOPBACK, "::1"):
        print(f"ERROR refused {event} for {host}", file=sys.stderr)
        raise PermissionError(f"{host} is not loopback")


def store_http(folder, port):
    """A stable binding has no fall-back outside recovery mode, which is never entered here."""
    stable = http.HTTP_STORAGE_SCHEMA({"server_host": [LOOPBACK], "server_port": port})
    stable |= {"created_at": "2026-01-01T00:00:00+00:00", "error": None, "error_message": None}
    data = {"stable": stable, "pending": None, "yaml_migration_done": True}
    versions = {"version": http.STORAGE_VERSION, "minor_version": http.STORAGE_MINOR_VERSION}
    (folder / ".storage/http").write_text(json.dumps(versions | {"key": "http", "data": data}))


async def run(folder):
    hass = core.HomeAssistant(str(folder))
    hass.config.skip_pip = True
    loader.async_setup(hass)
    await bootstrap.async_enable_logging(hass, log_no_color=True)
    assert await bootstrap.async_from_config_dict(await config.async_hass_config_yaml(hass), hass)
    assert {"api", "automation", "mqtt"} <= hass.config.components

    @core.callback
    def skip(call):
        hass.loop.skipped_s += call.data["seconds"]

    hass.services.async_register("clock", "skip", skip)
    user = await hass.auth.async_create_system_user("tests", group_ids=[GROUP_ID_ADMIN])
    refresh = await hass.auth.async_create_refresh_token(user)
    stopping = asyncio.Event()
    hass.loop.add_signal_handler(signal.SIGTERM, stopping.set)
    await hass.async_start()
    (folder / "token").write_text(hass.auth.async_create_access_token(refresh))
    await stopping.wait()
    await hass.async_stop()


if __name__ == "__main__":
    sys.addaudithook(keep_to_loopback)
    network.async_get_source_ip = lambda target_ip: LOOPBACK
    bootstrap.DEFAULT_INTEGRATIONS.clear()
    store_http(Path(sys.argv[1]), int(sys.argv[2]))
    asyncio.run(run(Path(sys.argv[1])), loop_factory=SkippingLoop)
