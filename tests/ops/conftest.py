import pytest
from playwright.sync_api import expect

from tests.ops.tools import chromium

expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """One that must get through the test without an error in a script, or anything that its policy blocks."""
    page, errors = browser.new_page(), []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    yield page
    page.close()
    assert not [error for error in errors if "frame-ancestors" not in str(error)]
