"""Take the pictures in docs/images again: `python -m docs.screenshots`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from tests.support.browser import Dashboard, chromium
from tests.support.showcase import fill

IMAGES = Path(__file__).with_name("images")
SHOTS = {"dashboard": ("timeline", "light"), "dashboard-task": ("graph?task=fix-refunds", "dark")}


def main():
    with TemporaryDirectory() as scratch:
        folder = Path(scratch, "payments")
        run = anyio.run(fill, folder)["fix-double-refund"]
        with Dashboard(cwd=folder) as dashboard, chromium() as browser:
            for name, (path, scheme) in SHOTS.items():
                page = browser.new_page(viewport={"width": 1280, "height": 940}, color_scheme=scheme)
                page.goto(f"{dashboard.url}#/runs/{run}/{path}")
                page.get_by_text("it would cost about").wait_for()
                page.locator(".loading").wait_for(state="detached")
                page.screenshot(path=IMAGES / f"{name}.png", animations="disabled")


if __name__ == "__main__":
    main()
