"""From a site's settings to the Kafka that it joins."""

from aiokafka.conn import collect_hosts

from corrfl_schemas.errors import InputError
from corrfl_schemas.limits import MAX_SITE_ROOMS
from corrfl_stream.services.bridge.client import is_loopback
from corrfl_stream.services.kafka.login import login_options
from corrfl_stream.settings.network import Kafka, Login
from corrfl_stream.settings.site import Upstream, check_site_name


def kafka_of(upstream: Upstream, rooms: int) -> Kafka:
    """Raises for settings that waiting would not mend. Nothing is asked of the broker."""
    login = {name: getattr(upstream, name) for name in Login.model_fields}
    kafka = Kafka.model_validate({"bootstrap": upstream.upstream} | login)
    login_options(kafka)
    remote = [host for host, *_ in collect_hosts(kafka.bootstrap) if not is_loopback(host)]
    if remote and not (kafka.sasl_username or kafka.tls_cert_file or upstream.upstream_in_clear):
        raise InputError(
            f"The site would speak to {remote[0]} without a login. Add --sasl-username or --tls-cert-file, "
            "which turn on TLS, or on a network that you trust --upstream-in-clear."
        )
    if not upstream.site and kafka.sasl_username:
        try:
            check_site_name(kafka.sasl_username)
        except ValueError as error:
            raise InputError(f"The user name cannot be the site's, as {error}. Add --site.") from None
    elif not upstream.site and kafka.tls_cert_file:
        raise InputError("With a certificate, give the site's name upstream: add --site.")
    if rooms > MAX_SITE_ROOMS:
        raise InputError(
            f"With --upstream a site has at most {MAX_SITE_ROOMS} rooms, and {rooms} are listed."
        )
    return kafka
