"""Off loopback the page needs a password, and guessing it is slow."""

import base64

import pytest

from corrfl_schemas.errors import InputError
from corrfl_stream.services.bridge.client import client
from corrfl_stream.services.bridge.settings import Mqtt
from corrfl_stream.services.kafka.login import login_options
from corrfl_stream.services.site.password import FREE_GUESSES, GUESS_EVERY_S, PasswordCheck, password_of
from corrfl_stream.settings.network import Kafka
from corrfl_stream.settings.site import Access

PASSWORD = "pässword: long"


def login(password, user="anyone"):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def status(check, address, header):
    refusal = check.refusal(address, header)
    return 200 if refusal is None else refusal.status


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "pi.local", "localhost.example"])
def test_off_loopback_it_is_needed(host):
    with pytest.raises(InputError, match="needs a password"):
        password_of(Access(), host)
    assert password_of(Access(http_password=PASSWORD), host) == PASSWORD


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost"])
def test_on_loopback_it_is_not_but_may_not_be_short(host):
    assert password_of(Access(), host) is None
    with pytest.raises(InputError, match="at least 8"):
        password_of(Access(http_password="1234"), host)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"", "is empty"),
        (b"\n", "is empty"),
        (b"\xef\xbb\xbf\r\n", "is empty"),
        (b" \t" * 8, "is empty"),
        ("a password".encode("utf-16"), "not text"),
        (b"x" * 5000, "more than 4096"),
    ],
)
def test_a_file_that_holds_no_password_is_refused_whichever_it_is_for(content, says, tmp_path):
    (file := tmp_path / "secret").write_bytes(content)
    for use in (
        lambda: password_of(Access(http_password_file=file), "127.0.0.1"),
        lambda: password_of(Access(http_password_file=file, http_password=PASSWORD), "127.0.0.1"),
        lambda: client(Mqtt(mqtt_username="site", mqtt_password_file=file)),
        lambda: login_options(Kafka(sasl_username="site", sasl_password_file=file)),
    ):
        with pytest.raises(InputError, match=f"{file} .*{says}"):
            use()


@pytest.mark.parametrize("blank", ["", " " * 8])
def test_a_blank_setting_is_refused(blank):
    with pytest.raises(InputError, match="http_password is empty"):
        password_of(Access(http_password=blank), "127.0.0.1")


@pytest.mark.parametrize("name", ["CORRFL_HTTP_PASSWORD", "CORRFL_HTTP_PASSWORD_FILE"])
def test_an_empty_variable_is_refused_unless_there_is_a_password_all_the_same(name, monkeypatch):
    monkeypatch.setenv(name, "")
    with pytest.raises(InputError, match=f"{name} is empty"):
        password_of(Access(), "127.0.0.1")
    assert password_of(Access(http_password=PASSWORD), "127.0.0.1") == PASSWORD


def test_the_line_that_the_systemd_unit_gives_for_an_absent_file_is_no_password(tmp_path, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    (file := tmp_path / "http-password").write_text("\n")
    access = Access(http_password_file=file)
    assert password_of(access, "127.0.0.1") is None
    with pytest.raises(InputError, match="needs a password"):
        password_of(access, "0.0.0.0")
    file.write_text("")
    with pytest.raises(InputError, match="is empty"):
        password_of(access, "127.0.0.1")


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
