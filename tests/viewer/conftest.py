import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from stored_results import store
from viewing import Viewer, two_clusters

from mitostroma.results.tables import rebuild_tables

PATIENCE_MS = 60_000


@pytest.fixture(scope="package")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open an address in a new tab. No script may fail, break the page's policy or reach another host."""
    context, faults = browser.new_context(viewport={"width": 1280, "height": 720}), []
    context.set_default_timeout(PATIENCE_MS)
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
    context.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))

    def open_tab(address):
        page = context.new_page()
        page.goto(address)
        return page

    yield open_tab
    context.close()
    assert not faults


@pytest.fixture
def start():
    """Start a viewer of the test's own."""
    started = []

    def start_viewer(out, options=("--no-browser",), **popen):
        started.append(Viewer(out, *options, **popen))
        return started[-1]

    yield start_viewer
    for one in started:
        one.stop()


@pytest.fixture(scope="package")
def home(tmp_path_factory):
    """The folder of the slides and the OUT that most tests share, to save starting a viewer for each."""
    return tmp_path_factory.mktemp("viewer")


@pytest.fixture(scope="package")
def first(home):
    """A result that no test changes."""
    folder = store(home, two_clusters(), "first.png")
    rebuild_tables(home / "out")
    return folder


@pytest.fixture(scope="package")
def viewer(home, first):
    running = Viewer(home / "out", "--no-browser")
    yield running
    running.stop()


@pytest.fixture
def analyzed(home, request):
    """Put findings into the shared OUT, as a slide named after the test. A second call replaces them."""

    def analyze(findings=None, **options):
        folder = store(home, findings or two_clusters(), f"{request.node.name}.png", **options)
        rebuild_tables(home / "out")
        return folder

    return analyze
