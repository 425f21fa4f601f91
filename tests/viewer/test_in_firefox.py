"""The main path in a stock Firefox, which Playwright cannot drive."""

import base64
import io
import shutil

import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import NoSuchElementException, StaleElementException
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from pypdf import PdfReader
from viewing import row_of

PATIENCE_S = 120
A4_CM = {"width": 21, "height": 29.7}


@pytest.fixture
def firefox(tmp_path):
    if not (binary := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("needs firefox on the PATH")
    driver = Marionette(
        bin=binary, port=0, headless=True, gecko_log=str(tmp_path / "log"), startup_timeout=PATIENCE_S
    )
    driver.start_session()
    driver.set_window_rect(width=1280, height=800)
    yield driver
    driver.cleanup()


def test_from_the_first_page_to_the_signed_grade_and_its_report(firefox, viewer, analyzed):
    folder = analyzed()
    wait = Wait(firefox, PATIENCE_S, ignored_exceptions=(NoSuchElementException, StaleElementException))

    def find(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    def shows(selector, text):
        wait.until(lambda _: text in find(selector).text, message=f"{selector} does not show {text!r}")

    def press(keys):
        firefox.actions.sequence("key", "keyboard").send_keys(keys).perform()

    def decide(keys):
        for key in keys:
            wait.until(lambda _: find("#crop").get_attribute("data-picture") == "load")
            press(key)

    firefox.navigate(viewer.link)
    find("#search").send_keys(folder.result().slide)
    find("#next").click()
    shows("#advice", "First check the tumor bed")
    press(Keys.ENTER)
    shows("#position", "Candidate 1 of 9")
    wait.until(lambda _: find("#map .leaflet-tile-loaded"))

    press("oe")
    mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    for x_px, y_px in ((-40, -40), (40, -40), (40, 40)):
        mouse.pointer_move(x_px, y_px, origin=find("#map")).click()
    mouse.perform()
    press(Keys.ENTER)
    shows("#drawn", "Exclusion 1")
    press(Keys.ENTER)
    decide("rr")
    press("z")
    shows("#notice", "Undone: “Not a mitosis” for candidate 2")
    decide("a" * 8)
    shows("#advice", "Hot spot 1: 8 mitoses")
    for kind in ("tubules", "pleomorphism"):
        find(f"#{kind} [value='3']").click()
    shows("#grade", "Grade 3")
    find("#name").send_keys("Reviewer A")
    for part in ("bed", "mitoses"):
        find(f"#sign-{part} .sign").click()
        shows(f"#sign-{part}", "Reviewer A")
    shows("#stage", "Reviewed")
    assert (row_of(folder)["reviewed_hotspot_count"], row_of(folder)["grade"]) == ("8", "3")

    firefox.navigate(viewer.page_of(folder, "report.html"))
    shows("header", "Bed and mitoses signed off")
    pdf = base64.b64decode(
        firefox._send_message("WebDriver:Print", {"page": A4_CM}, key="value")
    )  # it has no wrapper
    assert len(PdfReader(io.BytesIO(pdf)).pages) == 1
