"""The real `orchestrate ui`, and a real Chromium to look at it with."""

import shutil
import signal
from contextlib import contextmanager
from importlib.util import find_spec
from urllib.parse import parse_qs, urlsplit

from tests.support.programs import lacking, start, tool
from tests.support.sizes import skip_if_quick

QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
)


class Dashboard:
    """`url` is what the command printed. After the `with`, `log` is all else that it wrote."""

    def __init__(self, *args, cwd=None, env=None):
        self.process = start("ui", "--port", 0, *args, cwd=cwd, env=env)
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.process.stderr.read()
        address = urlsplit(self.url)
        self.origin, self.port = f"http://{address.netloc}", address.port
        self.token = parse_qs(address.query)["token"][0]
        self.log = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.interrupt()

    def interrupt(self):
        if self.log is None:
            self.process.send_signal(signal.SIGINT)
            try:
                self.log = "".join(self.process.communicate(timeout=30))
            finally:
                self.process.kill()


@contextmanager
def chromium():
    if not find_spec("playwright"):
        lacking("playwright: run `make .venv/.dev`")
    skip_if_quick()
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    program = shutil.which("chromium") or tool("chromium", "chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser
        browser.close()
