"""`mitostroma view` and a headless Chromium, for the scripts that drive them."""

import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

PATIENCE_MS = 120_000


@contextmanager
def running_viewer(out: Path) -> Iterator[str]:
    """Yield the link."""
    command = [sys.executable, "-m", "mitostroma", "view", str(out), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.send_signal(signal.SIGINT)


@contextmanager
def chromium_page(*, width_px: int, height_px: int, pixel_ratio: float = 1) -> Iterator[Page]:
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        sys.exit("This needs chromium on the PATH.")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(
            viewport={"width": width_px, "height": height_px}, device_scale_factor=pixel_ratio
        )
        page.set_default_timeout(PATIENCE_MS)
        yield page


@contextmanager
def slide_page(link: str, *, pixel_ratio: float = 1) -> Iterator[Page]:
    """Yield the page of the first slide to review."""
    with chromium_page(width_px=1440, height_px=860, pixel_ratio=pixel_ratio) as page:
        page.goto(link)
        page.get_by_role("link", name="Review next slide").click()
        wait_for_pictures(page)
        yield page


def wait_for_pictures(page: Page) -> None:
    page.wait_for_selector("#map .leaflet-tile-loaded")
    page.wait_for_function("""() => [...document.images].every((image) => image.complete)""")
