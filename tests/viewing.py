"""A running `mitostroma view`, results to review in it, and a hand on its slide page."""

import re
import signal
import subprocess
import sys
from urllib.parse import parse_qs, urlsplit

import httpx
import numpy as np
from label_maps import EPITHELIUM, STROMA, canvas, cluster, findings_of, paint
from outputs import summary_rows
from playwright.sync_api import expect

MPP = 3.7  # of the plain image that `store` writes
SIZE_UM = 5600, 2000
CENTRE_UM = 2800, 1000
FIRST, SECOND = cluster(900, 950, 9), cluster(4500, 950, 8)
NEAR_MISS = 1200.0, 1200.0


def two_clusters(*more_um, shift_um=0, **others):
    """Return a tumor that is a quarter stroma, with hot spots of 9 and 8 figures and a near miss."""
    labels = canvas(*SIZE_UM, EPITHELIUM)
    for left in range(96, SIZE_UM[0], 400):
        paint(labels, left, 0, left + 100, SIZE_UM[1], STROMA)
    points_um = np.vstack([NEAR_MISS, FIRST, SECOND, *more_um]) + shift_um
    return findings_of(labels, points_um, [0.4, *np.linspace(0.99, 0.6, len(points_um) - 1)], **others)


def corners(left, top, right, bottom):
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def row_of(folder):
    (row,) = [row for row in summary_rows(folder.path.parent) if row["folder"] == folder.path.name]
    return row


class Viewer:
    def __init__(self, out, *options, **popen):
        command = [sys.executable, "-m", "mitostroma", "view", out, *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.process = subprocess.Popen(command, text=True, **pipes, **popen)
        announced = self.process.stdout.readline()
        assert announced.startswith("Open "), announced + self.process.stdout.read()
        self.link = announced.split()[1]
        self.origin, self.port = self.link.partition("/?")[0], urlsplit(self.link).port
        self.token = parse_qs(urlsplit(self.link).query)["token"][0]
        self.client = httpx.Client(base_url=self.origin, trust_env=False, timeout=60)

    def page_of(self, folder, part=""):
        return f"{self.origin}/results/{folder.path.name}/{part}?token={self.token}"

    def ask(self, path, method="GET", *, json=None, headers=None, **query):
        return self.client.request(
            method, path, params={"token": self.token, **query}, json=json, headers=headers
        )

    def get(self, folder, part, **query):
        return self.ask(f"/results/{folder.path.name}/{part}", **query)

    def send(self, folder, action, *, seen=None):
        """Send an action as a page would that shows the state `seen`, by default the current one."""
        seen = seen or self.get(folder, "state").json()
        query = {"revision": seen["revision"], "mpp": seen["slide"]["mpp"]}
        return self.ask(f"/results/{folder.path.name}/actions", "POST", json=action, **query)

    def act(self, folder, kind, **fields):
        reply = self.send(folder, {"kind": kind, **fields})
        assert reply.status_code == 200, reply.text
        return reply.json()

    def sign_all(self, folder, points_um=FIRST):
        for point_um in points_um.tolist():
            self.act(folder, "accept", point_um=point_um)
        for part in ("bed", "mitoses"):
            self.act(folder, "sign", part=part, name="Reviewer A")

    def stop(self, how=signal.SIGINT):
        """Return what it printed after the link."""
        self.client.close()
        if self.process.stdout.closed:
            return ""
        self.process.send_signal(how)
        printed = self.process.communicate(timeout=60)[0]
        assert "Traceback" not in printed, printed
        return printed


class SlidePage:
    def __init__(self, page):
        self.page = page
        expect(page.locator("#stage")).to_be_visible()

    def press(self, *keys):
        for key in keys:
            if key in ("a", "r"):  # a verdict needs its picture
                expect(self.page.locator("#candidate:visible [data-picture=waiting]")).to_have_count(0)
            self.page.keyboard.press(key)
        expect(self.page.locator("#saving")).not_to_have_text("Saving…")

    def start_counting(self):
        """Go on from the bed, on which a slide opens."""
        self.shows(advice=re.compile("First check the tumor bed"))
        self.press("Enter")
        return self

    def shows(self, **texts):
        """Wait for each element, named by its id, to read so."""
        for name, text in texts.items():
            text = text if isinstance(text, re.Pattern) else str(text)
            expect(self.page.locator(f"#{name.replace('_', '-')}")).to_have_text(text)

    def sign(self, part, name="Reviewer A"):
        self.page.get_by_label("Your name").fill(name)
        self.page.get_by_role("button", name=f"Sign off the {part}").click()
        expect(self.page.locator(f"#sign-{part}")).to_have_attribute("data-stage", "signed")

    def on_screen(self, point_um, centre_um):
        """Find a point as a user would: by the scale bar, from what lies at the middle of the map."""
        length, unit = self.page.locator("#scale").inner_text().split()
        bar_px = self.page.locator("#scale i").evaluate("bar => parseFloat(bar.style.width)")
        mpp = float(length) * {"µm": 1, "mm": 1000}[unit] / bar_px
        box = self.page.locator("#map").bounding_box()
        middle = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        return (middle + np.subtract(point_um, centre_um) / mpp).tolist()

    def drag(self, points_um, centre_um=CENTRE_UM):
        first, *others = (self.on_screen(point, centre_um) for point in points_um)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for point in others:
            self.page.mouse.move(*point)
        self.page.mouse.up()

    def trace(self, corners_um, centre_um=CENTRE_UM):
        self.page.keyboard.down("Shift")
        self.drag(corners_um, centre_um)
        self.page.keyboard.up("Shift")
        self.press("Enter")

    def click_on(self, *points_um, centre_um=CENTRE_UM):
        for point_um in points_um:
            self.page.mouse.click(*self.on_screen(point_um, centre_um))

    def button(self, name):
        return self.page.get_by_role("button", name=name)

    def answers(self, *, yes):
        """Answer the next question that the page asks."""
        self.page.once("dialog", lambda dialog: dialog.accept() if yes else dialog.dismiss())

    def has_loaded(self, selector):
        self.page.wait_for_function(
            """selector => {
                const images = [...document.querySelectorAll(selector)];
                return images.length && images.every(image => image.complete && image.naturalWidth);
            }""",
            arg=selector,
        )
