"""The page's password. The page shows when rooms are occupied, so off loopback it must have one."""

import hashlib
import hmac
import logging
import math
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from aiohttp import BasicAuth, web
from aiohttp.typedefs import Handler

from corrfl_schemas.errors import InputError
from corrfl_stream.services.bridge.client import is_loopback
from corrfl_stream.settings.section import read_secret
from corrfl_stream.settings.site import Access

log = logging.getLogger(__name__)

LEAST_CHARS = 8
FREE_GUESSES = 5
GUESS_EVERY_S = 10.0
"""After the free guesses, one is allowed this often."""
MOST_KNOWN = 1000
"""The most addresses that are remembered to have logged in."""


def password_of(access: Access, host: str) -> str | None:
    password = read_secret(access.http_password_file, access.http_password)
    if not access.http_password_file and not (password and password.strip()):
        # Any other setting's empty variable counts as not set. Here that would leave the page open.
        given = [name for name in ("CORRFL_HTTP_PASSWORD", "CORRFL_HTTP_PASSWORD_FILE") if name in os.environ]
        if given or access.http_password is not None:
            name = given[0] if given else "http_password"
            raise InputError(f"{name} is empty. Give the page's password, or leave the setting out.")
    if password is None and not is_loopback(host):
        raise InputError(
            f"--http-host {host}: the page shows when rooms are occupied, so off loopback it needs a "
            "password. Give --http-password-file, or set CORRFL_HTTP_PASSWORD."
        )
    if password is not None and len(password) < LEAST_CHARS:
        raise InputError(f"The page's password needs at least {LEAST_CHARS} characters.")
    return password


class PasswordCheck:
    """HTTP Basic authentication, under any user name, with a limit on the rate of wrong guesses."""

    def __init__(self, password: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._digest, self._clock = _digest(password), clock
        self._refilled_at_s: dict[str | None, float] = {}
        """By address, when its allowance of guesses is full again. All that have never logged in share the
        key None, so a guesser gains nothing from more addresses, and cannot lock out one that has."""

    def guard(self, routes: Iterable[web.AbstractRouteDef]) -> list[web.AbstractRouteDef]:
        guarded: list[web.AbstractRouteDef] = []
        for route in routes:
            assert isinstance(route, web.RouteDef)
            guarded.append(web.route(route.method, route.path, self._guarded(route.handler), **route.kwargs))
        return guarded

    def _guarded(self, handler: Callable[..., Any]) -> Handler:
        async def guarded(request: web.Request) -> web.StreamResponse:
            refusal = self.refusal(request.remote or "", request.headers.get("Authorization"))
            if refusal is not None and "X-Requested-With" in request.headers:
                # The page's script asks for the sign-in itself. Given the challenge, the browser would keep
                # the answer from the script, and try the old password again.
                refusal.headers.popall("WWW-Authenticate", None)
            return await handler(request) if refusal is None else refusal

        return guarded

    def refusal(self, address: str, header: str | None) -> web.Response | None:
        if header is None:
            return _ask()
        account, now_s = address if address in self._refilled_at_s else None, self._clock()
        owed_s = max(0, self._refilled_at_s.get(account, now_s) - now_s)
        # The right password waits too, or the answer would still tell it from a wrong one.
        if (wait_s := math.ceil(owed_s - (FREE_GUESSES - 1) * GUESS_EVERY_S)) > 0:
            text = f"Too many wrong passwords. Try again in {wait_s} s.\n"
            return web.Response(status=429, text=text, headers={"Retry-After": str(wait_s)})
        if self._is_right(header):
            if len(self._refilled_at_s) < MOST_KNOWN:
                self._refilled_at_s.setdefault(address, now_s)
            return None
        log.warning("%s gave a wrong password", address)
        self._refilled_at_s[account] = now_s + owed_s + GUESS_EVERY_S
        return _ask()

    def _is_right(self, header: str) -> bool:
        with suppress(ValueError):
            return hmac.compare_digest(_digest(BasicAuth.decode(header, "utf-8").password), self._digest)
        return False


def _digest(password: str) -> bytes:
    """Digests have one length, so the time that a comparison takes does not reveal the password's."""
    return hashlib.sha256(password.encode()).digest()


def _ask() -> web.Response:
    challenge = 'Basic realm="CorrFL Stream", charset="UTF-8"'
    return web.Response(
        status=401,
        text="Give the site's password, under any user name.\n",
        headers={"WWW-Authenticate": challenge},
    )
