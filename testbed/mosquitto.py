"""A real MQTT broker on loopback, and a client that keeps what it hears."""

import getpass
import shutil
import signal
import socket
import threading
from contextlib import suppress

import paho.mqtt.client as paho
import pytest

from corrfl_stream.demo.processes import Child, free_ports, stop
from testbed.stack import wait_for

ADMIN = ("admin", None)


class Mosquitto:
    def __init__(self, folder, *settings):
        program = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin:/usr/local/sbin")
        if not program:
            pytest.skip("Mosquitto is not installed")
        (self.port,) = free_ports(0)
        self.address = f"127.0.0.1:{self.port}"
        lines = [f"user {getpass.getuser()}", f"listener {self.port} 127.0.0.1", "set_tcp_nodelay true"]
        config = folder / "mosquitto.conf"
        config.write_text("\n".join([*lines, *(settings or ["allow_anonymous true"])]) + "\n")
        self.child = Child("mosquitto", [program, "-c", str(config)], folder / "mosquitto.log")

    def __enter__(self):
        def listens():
            assert self.child.status is None, self.child.log.read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return True

        self.child.start()
        wait_for(listens, "Mosquitto")
        return self

    def __exit__(self, *_):
        stop([self.child], 0)


class Guarded(Mosquitto):
    """The ACL's lines are for anonymous clients. A `Peer` with `login=ADMIN` may do anything."""

    def __init__(self, folder, *lines):
        self._acl = folder / "acl"
        self._write(lines)
        super().__init__(folder, "allow_anonymous true", f"acl_file {self._acl}")

    def _write(self, lines):
        self._acl.write_text("\n".join([*lines, f"user {ADMIN[0]}", "topic readwrite #"]) + "\n")

    def reload(self, *lines):
        self._write(lines)
        self.child.process.send_signal(signal.SIGHUP)


class Peer:
    """Plays the sensors, and whoever reads the bridge's topics."""

    def __init__(self, broker, *filters, login=None, ca_file=None, session=""):
        """The broker keeps a `session` that has a name while the peer is away."""
        self.heard, subscribed = [], threading.Event()
        self.client = paho.Client(paho.CallbackAPIVersion.VERSION2, session, clean_session=not session)
        if login:
            self.client.username_pw_set(*login)
        if ca_file:
            self.client.tls_set(str(ca_file))
        self.client.on_message = lambda _client, _data, message: self.heard.append(message)
        self.client.on_subscribe = lambda *_: subscribed.set()
        self.client.connect("127.0.0.1", broker.port)
        self.client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.client.subscribe([(topic, 1) for topic in filters or ["corrfl/#"]])
        self.client.loop_start()
        assert subscribed.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.disconnect()
        self.client.loop_stop()

    def say(self, topic, payload, retain=False):
        self.client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(30)

    def on(self, topic):
        return [message for message in list(self.heard) if paho.topic_matches_sub(topic, message.topic)]
