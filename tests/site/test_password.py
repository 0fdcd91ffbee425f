"""Off loopback the page needs a password, and guessing it is slow."""

import base64

import pytest

from corrfl_schemas.errors import InputError
from corrfl_stream.services.site.password import FREE_GUESSES, GUESS_EVERY_S, PasswordCheck, password_of
from corrfl_stream.settings.site import Access

PASSWORD = "pässword: long"


def login(password, user="anyone"):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def status(check, address, header):
    refusal = check.refusal(address, header)
    return 200 if refusal is None else refusal.status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "pi.local", "localhost.example"])
def test_off_loopback_it_is_needed(host, tmp_path):
    (empty := tmp_path / "password").write_text("\n")
    for access in (Access(), Access(http_password_file=empty)):
        with pytest.raises(InputError, match="needs a password"):
            password_of(access, host)
    assert password_of(Access(http_password=PASSWORD), host) == PASSWORD


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost"])
def test_on_loopback_it_is_not_but_may_not_be_short(host):
    assert password_of(Access(), host) is None
    with pytest.raises(InputError, match="at least 8"):
        password_of(Access(http_password="1234"), host)


@pytest.mark.parametrize(
    "header",
    [
        None,
        "",
        "Basic",
        "Basic !",
        "Basic /w==",
        "Basic ä",
        f"Bearer {PASSWORD}",
        login(""),
        login(PASSWORD[:-1]),
    ],
)
def test_only_the_password_lets_in(header):
    check = PasswordCheck(PASSWORD)
    assert status(check, "a", header) == 401
    assert status(check, "a", login(PASSWORD)) == status(check, "a", login(PASSWORD, user="")) == 200


def test_wrong_passwords_are_slowed_from_however_many_addresses_and_lock_out_nobody_who_is_in():
    now_s = 0
    check = PasswordCheck(PASSWORD, lambda: now_s)
    assert status(check, "engineer", login(PASSWORD)) == 200
    judged = 0
    for now_s in range(600):
        judged += status(check, f"stranger {now_s}", login("a mistake")) == 401
        assert status(check, "engineer", login(PASSWORD)) == 200
    assert judged == FREE_GUESSES + 599 // GUESS_EVERY_S
    assert status(check, "newcomer", login(PASSWORD)) == 429
    now_s += GUESS_EVERY_S
    assert status(check, "newcomer", login(PASSWORD)) == 200
