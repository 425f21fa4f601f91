"""Only the owner gets in, and only to the results and their slides' pixels."""

import io
import os
import re
import sys
import time
from http.client import HTTPConnection

import made_slides
import numpy as np
import pytest
import tifffile
from label_maps import EPITHELIUM, canvas, findings_of
from PIL import Image
from stored_results import store
from viewing import two_clusters

PARTS = [
    "",
    "state",
    "outlines",
    "thumbnail",
    "report.html",
    "tiles/slide/0/0/0",
    "tiles/tissue/2/0/0",
    "crop",
]
REJECT = {"kind": "reject", "point_um": (900, 950)}


def pixels(reply):
    assert reply.status_code == 200, reply.text
    return np.asarray(Image.open(io.BytesIO(reply.content)).convert("RGB")).astype(int)


def test_every_address_needs_the_token(viewer, first):
    for path in [
        "/",
        "/summary.csv",
        "/cases.csv",
        "/static/slide.js",
        *(f"/results/{first.path.name}/{p}" for p in PARTS),
    ]:
        assert viewer.ask(path, x=900, y=950).status_code == 200, path
        assert viewer.client.get(path).status_code == 403, path
        for token in ("", viewer.token[:-1], "é"):
            assert viewer.ask(path, token=token, ticket=token).status_code == 403, path
    assert viewer.ask(f"/results/{first.path.name}/actions", "POST", json=REJECT, token="").status_code == 403
    assert not first.review().actions


@pytest.mark.parametrize(
    "header",
    [
        "Host: other.invalid:{port}",
        "Host: 127.0.0.1.other.invalid:{port}",
        "Host: 127.0.0.1",
        "Origin: http://other.invalid",
        "Origin: http://127.0.0.1:1",
        "Origin: null",
    ],
)
def test_another_host_or_origin_is_refused_even_with_the_token(viewer, first, header):
    headers = dict([header.format(port=viewer.port).split(": ")])
    assert viewer.ask("/", headers=headers).status_code == 403
    path = f"/results/{first.path.name}/actions"
    assert viewer.ask(path, "POST", json=REJECT, headers=headers, mpp=3.7).status_code == 403
    assert not first.review().actions


def test_the_link_is_local_and_also_works_as_localhost(viewer):
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[0-9a-f]{40}", viewer.link)
    name = f"localhost:{viewer.port}"
    assert viewer.ask("/", headers={"Host": name, "Origin": f"http://{name}"}).status_code == 200


def test_nothing_outside_the_results_is_served(home, viewer, first, tmp_path):
    outside = store(tmp_path, two_clusters()).path
    way_out = os.path.relpath(outside, home / "out")
    connection = HTTPConnection("127.0.0.1", viewer.port)  # unlike httpx, it sends a path as it is
    for path in (
        f"/results/{way_out}/report.html",
        f"/results/{way_out.replace('/', '%2F')}/report.html",
        f"/results/{first.path.name}/review.json",
        f"/results/{first.path.name}/../../first.png",
        f"/results/{first.path.name}/tiles/label/0/0/0",
        f"/results/{first.path.name}/tiles/slide/9999999999/0/0",
        f"/results/{'x' * 300}-0123456789/",
        "/results/%00-0123456789/",
        "/static/../pages.py",
        "/static/..%2Fpages.py",
    ):
        connection.request("GET", f"{path}?token={viewer.token}")
        with connection.getresponse() as reply:
            assert reply.status == 404, path
            reply.read()
    connection.close()


def test_a_link_in_a_result_is_not_followed(viewer, analyzed, tmp_path):
    report = (folder := analyzed()).path / "report.html"
    (tmp_path / "private.txt").write_text("private")
    report.unlink()
    report.symlink_to(tmp_path / "private.txt")
    (folder.path / "overview.jpg").rename(tmp_path / "private.jpg")
    (folder.path / "overview.jpg").symlink_to(tmp_path / "private.jpg")
    assert viewer.get(folder, "thumbnail").status_code == 404
    assert viewer.get(folder, "report.html").text != "private"


def test_tiles_are_the_slide_at_every_level_and_never_its_label(home, viewer):
    rgb = made_slides.tissue(512, 512)
    with tifffile.TiffWriter(home / "labelled.svs") as tiff:
        head = "Aperio Image Library\n512x512|MPP = 0.5|Filename = PATIENT-NAME"
        tiff.write(rgb, tile=(256, 256), description=head, metadata=None)
        for name in ("label", "macro"):  # as large as a level would be
            tiff.write(np.full((128, 128, 3), (0, 255, 0), np.uint8), description=f"Aperio\n{name} 128x128")
    folder = store(home, findings_of(canvas(256, 256, EPITHELIUM)), "labelled.svs", mpp=0.5)
    assert np.abs(pixels(viewer.get(folder, "tiles/slide/0/1/0")) - rgb[:256, 256:]).mean() < 4
    assert np.abs(pixels(viewer.get(folder, "crop", x=100, y=50)) - rgb[60:140, 160:240]).mean() < 6
    for part in ["thumbnail", *(f"tiles/slide/{level}/0/0" for level in range(6))]:
        red, green, _ = pixels(viewer.get(folder, part)).T
        assert (green - red).max() < 50, part
    for part in ("", "state", "report.html"):
        assert "PATIENT-NAME" not in viewer.get(folder, part).text


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_file_name_need_not_be_unicode(home, viewer):
    folder = store(home, two_clusters(), os.fsdecode(b"caf\xe9.png"))
    viewer.act(folder, "sign", part="bed", name="Reviewer A")
    for part in PARTS:
        assert viewer.get(folder, part, x=900, y=950).status_code == 200, part
    assert "caf?.png" in viewer.ask("/").text


def test_the_browser_is_started_with_a_link_that_works_once(home, viewer, start, tmp_path):
    launcher, seen = tmp_path / "browser", tmp_path / "seen"
    launcher.write_text(f'#!/bin/sh\nprintf %s "$1" > "{seen}.part" && mv "{seen}.part" "{seen}"\n')
    launcher.chmod(0o755)
    own = start(home / "out", options=(), env=os.environ | {"BROWSER": str(launcher)})
    for _ in range(600):
        time.sleep(0 if seen.exists() else 0.1)
    assert own.token not in seen.read_text()
    assert own.client.get(seen.read_text()).headers["location"] == own.link
    assert own.client.get(seen.read_text()).status_code == 403
    assert own.token != viewer.token
    assert own.token not in own.stop()
    assert own.process.returncode == 0


def test_a_wrong_call_says_the_remedy(run, home, viewer, first):
    assert "holds no results" in run("view", home, "--no-browser", status=2).stderr
    assert "is one result" in run("view", first.path, "--no-browser", status=2).stderr
    assert "Choose another" in run("view", home / "out", "--port", viewer.port, status=2).stderr
