"""TLS and SASL settings for Kafka's clients."""

import ssl
from typing import Any

from aiokafka.errors import KafkaError, SaslAuthenticationFailed, UnsupportedSaslMechanismError

from corrfl_schemas.errors import InputError
from corrfl_stream.services.kafka.internals import try_connecting
from corrfl_stream.settings.network import Kafka
from corrfl_stream.settings.section import read_secret


def ssl_context(kafka: Kafka) -> ssl.SSLContext | None:
    """Returns None for a plain connection. A SASL login always uses TLS."""
    if kafka.tls_key_file and not kafka.tls_cert_file:
        raise InputError("--tls-key-file needs its certificate too: add --tls-cert-file.")
    if not (kafka.tls or kafka.tls_ca_file or kafka.tls_cert_file or kafka.sasl_username):
        return None
    try:
        context = ssl.create_default_context(cafile=kafka.tls_ca_file)
    except OSError as error:
        raise InputError(
            f"--tls-ca-file {kafka.tls_ca_file}: {error.strerror}. Give a PEM certificate."
        ) from None
    if kafka.tls_cert_file:
        try:
            # With no password given, OpenSSL would ask for one on the terminal.
            context.load_cert_chain(kafka.tls_cert_file, kafka.tls_key_file, password="")
        except OSError as error:
            raise InputError(
                f"--tls-cert-file {kafka.tls_cert_file}: {error.strerror}. Give a PEM certificate, and its "
                "key, unencrypted, in the same file or as --tls-key-file."
            ) from None
    return context


def password(kafka: Kafka) -> str:
    if not (secret := read_secret(kafka.sasl_password_file, kafka.sasl_password)):
        raise InputError(
            "--sasl-username needs a password: give --sasl-password-file or set CORRFL_SASL_PASSWORD."
        )
    return secret


def login_options(kafka: Kafka) -> dict[str, Any]:
    """The TLS and SASL options, as aiokafka names them."""
    options: dict[str, Any] = {}
    if context := ssl_context(kafka):
        options |= {"security_protocol": "SSL", "ssl_context": context}
    if kafka.sasl_username:
        options |= {
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": kafka.sasl_mechanism,
            "sasl_plain_username": kafka.sasl_username,
            "sasl_plain_password": password(kafka),
        }
    return options


async def check_login(kafka: Kafka) -> None:
    """Raise if the first broker refuses the login or is not trusted, which no retry can cure."""
    try:
        await try_connecting(kafka.bootstrap.partition(",")[0], 2000, login_options(kafka))
    except SaslAuthenticationFailed:
        raise InputError(
            f"Kafka refused the login of {kafka.sasl_username}. Check the user name and the password."
        ) from None
    except UnsupportedSaslMechanismError:
        raise InputError(
            f"Kafka does not offer {kafka.sasl_mechanism}. Set another --sasl-mechanism."
        ) from None
    except ssl.SSLCertVerificationError as error:
        raise InputError(
            f"Kafka's certificate is not trusted: {error.verify_message.rstrip('.')}. "
            "Check --bootstrap and --tls-ca-file."
        ) from None
    except (KafkaError, OSError):
        return
