"""Where a service finds Kafka, and where it serves HTTP."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, SecretStr

from corrfl_stream.settings.section import Seconds, Section, flags

BROKER_PORT = 19092
MONITOR_PORT = 9464


Brokers = Annotated[str, Field(pattern=r"^[^\s,]+:\d{1,5}(,[^\s,]+:\d{1,5})*$")]


class Login(Section):
    tls: bool = False
    """Connect with TLS. A CA file, a certificate or a user name turns it on too."""
    tls_ca_file: Path | None = None
    """The authority that signed the broker's certificate, if the system does not trust it."""
    tls_cert_file: Path | None = None
    """Log in with this client certificate, in PEM."""
    tls_key_file: Path | None = None
    """The certificate's key, if it is not in the same file."""
    sasl_username: str | None = None
    """Log in with SASL as this user."""
    sasl_mechanism: Literal["SCRAM-SHA-256", "SCRAM-SHA-512", "PLAIN"] = "SCRAM-SHA-512"
    """How the password is checked. Each goes over TLS."""
    sasl_password_file: Path | None = None
    """The file that holds the password. Or set CORRFL_SASL_PASSWORD."""
    sasl_password: SecretStr | None = None


class Kafka(Login):
    bootstrap: Brokers = f"127.0.0.1:{BROKER_PORT}"
    """Kafka's HOST:PORT, or several, separated by commas."""
    partitions: int = Field(1, ge=1, le=1000)
    """Of each topic, if they have to be created. At most this many copies of a service share the rooms."""
    connect_timeout: Seconds | None = None
    """Seconds to wait for the broker at the start. Unless set, 10, and a service never gives up."""

    def command(self, *words: str) -> str:
        """Return a `corrfl` command line that reaches this Kafka, ready to paste."""
        return shlex.join(["corrfl", *words, *flags(self, but=("partitions", "connect_timeout"))])


class Serving(Section):
    http_host: str = "127.0.0.1"
    """The address to serve HTTP on."""
    http_port: int | None = Field(None, ge=1, le=65535)
    """The port for /healthz and /readyz. The monitor's is 9464 unless set; the others serve only if it is."""
    log_format: Literal["json", "text"] = "json"
    """Logs go to standard error."""
