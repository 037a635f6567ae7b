import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import anyio
import pytest

from tests.support.browser import Dashboard, chromium
from tests.support.showcase import fill


@contextmanager
def running(loop):
    asyncio._set_running_loop(loop)
    try:
        yield
    finally:
        asyncio._set_running_loop(None)


@pytest.fixture(scope="session")
def launched():
    """One Chromium for the process, with Playwright's event loop.

    Playwright leaves that loop marked as running on this thread, where no async test could then start its own.
    So the mark is there only while a test uses the browser.
    """
    with ExitStack() as stack:
        browser, loop = stack.enter_context(chromium()), asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield browser, loop
        with running(loop):
            stack.close()


@pytest.fixture
def browser(launched):
    browser, loop = launched
    with running(loop):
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
