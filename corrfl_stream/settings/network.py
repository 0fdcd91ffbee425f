"""Where a service finds Kafka, and where it serves HTTP."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr

from corrfl_stream.settings.section import Seconds, Section

BROKER_PORT = 19092
MONITOR_PORT = 9464


class Kafka(Section):
    bootstrap: str = Field(f"127.0.0.1:{BROKER_PORT}", pattern=r"^[^\s,]+:\d{1,5}(,[^\s,]+:\d{1,5})*$")
    """Kafka's HOST:PORT, or several, separated by commas."""
    partitions: int = Field(1, ge=1, le=1000)
    """Of each topic, if they have to be created. At most this many copies of a service share the rooms."""
    connect_timeout: Seconds = 10
    """Seconds to wait for the broker at the start. Once running, a service waits for as long as it takes."""
    tls: bool = False
    """Connect with TLS. A CA file or a user name turns it on too."""
    tls_ca_file: Path | None = None
    """The authority that signed the broker's certificate, if the system does not trust it."""
    sasl_username: str | None = None
    """Log in with SASL/SCRAM as this user."""
    sasl_mechanism: Literal["SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    """The SCRAM variant."""
    sasl_password_file: Path | None = None
    """The file that holds the password. Or set CORRFL_SASL_PASSWORD."""
    sasl_password: SecretStr | None = None


class Serving(Section):
    http_host: str = "127.0.0.1"
    """The address to serve HTTP on."""
    http_port: int | None = Field(None, ge=1, le=65535)
    """The port for /healthz and /readyz. The monitor's is 9464 unless set; the others serve only if it is."""
    log_format: Literal["json", "text"] = "json"
    """Logs go to standard error."""
