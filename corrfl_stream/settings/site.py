"""Where a site keeps its state, and who may see its page."""

from pathlib import Path

from pydantic import SecretStr

from corrfl_stream.settings.section import Names, Section


class Storage(Section):
    state: Path | None = None
    """The site's folder. By default one for this MQTT broker and prefix, in your user state folder."""


class Access(Section):
    http_password_file: Path | None = None
    """The file that holds the page's password, which it needs off loopback. Or set CORRFL_HTTP_PASSWORD."""
    http_password: SecretStr | None = None
    http_name: Names = ()
    """Host names to answer to, beside localhost, any IP address and, with a password, this machine's."""
