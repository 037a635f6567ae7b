from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from playwright.sync_api import expect

from tests.support.browser import Dashboard, chromium
from tests.support.showcase import fill

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    # Playwright keeps an event loop running on this thread, so it must be gone before any async test.
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails the test if a script throws, breaks the content policy, opens an alert or asks another host."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        local = ("http://127.0.0.1:", "file:", "data:")
        page.on("request", lambda request: request.url.startswith(local) or faults.append(request.url))
        yield page
    assert faults == []


@pytest.fixture
def dashboard():
    with Dashboard() as dashboard:
        yield dashboard


@pytest.fixture(scope="session")
def showcase(tmp_path_factory):
    """The made-up project's folder, and its runs' ids by name."""
    folder = tmp_path_factory.mktemp("showcase")
    with ThreadPoolExecutor() as pool:
        return folder, pool.submit(anyio.run, fill, folder).result()
