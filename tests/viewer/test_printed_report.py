"""The report on paper."""

import io
import re
from dataclasses import replace

import numpy as np
import pytest
import shapely
from label_maps import cells_of, cluster, findings_of, lattice, sparse, tumor
from pypdf import PdfReader
from stored_results import store

from mitostroma.classes import Lesion
from mitostroma.measure.tumor_cells import LesionRegion, Lesions
from mitostroma.report.exports import refresh
from mitostroma.results.session import ReviewSession
from mitostroma.review.log import Decide, Enter, SignOff

PAGE_PX = {"width": 703, "height": 1032}  # A4 within the margins
NOTES = tuple(f"Note {number}: {'a long remark on this slide, ' * 8}" for number in range(12))


def printed(browser, folder):
    """Return the number of pages, the height of the overview, and the text."""
    page = browser.new_page(viewport=PAGE_PX)
    page.goto((folder.path / "report.html").as_uri())
    pages = len(PdfReader(io.BytesIO(page.pdf(format="A4"))).pages)
    page.emulate_media(media="print")
    assert (
        page.evaluate("document.querySelector('footer').getBoundingClientRect().bottom") <= PAGE_PX["height"]
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= PAGE_PX["width"]
    found = pages, page.locator(".views").bounding_box()["height"], page.inner_text("body")
    page.close()
    return found


@pytest.mark.parametrize("size_um", [(2400, 2400), (700, 8000), (8000, 700)])
def test_the_fullest_report_is_one_page(browser, tmp_path, size_um):
    labels, points_um = tumor(*size_um), cluster(100, 100, 60)
    regions = tuple(LesionRegion(Lesion(kind), shapely.Point(550, 200 * kind).buffer(90)) for kind in (2, 3))
    findings = findings_of(labels, points_um, notes=NOTES, lesions=Lesions(regions, sparse(labels)))
    findings = replace(
        findings, cells=cells_of(lymphocyte=(every := lattice(0, 0, *size_um)), epithelial=every)
    )
    folder = store(tmp_path, findings, "W" * 200 + ".png", case="Case " * 80, specimen="M" * 300)
    session = ReviewSession(folder)
    steps = [Decide(kind="accept", point_um=point) for point in points_um.tolist()]
    steps += [Enter(kind=kind, points=2) for kind in ("tubules", "pleomorphism")]
    for step in [*steps, *(SignOff(part=part, name=part * 28) for part in ("bed", "mitoses"))]:
        session.apply(step)
    refresh(folder)
    pages, overview_px, text = printed(browser, folder)
    assert pages == 1
    assert overview_px > 100
    assert all(
        words in text
        for words in ("Nottingham grade", "Stromal TILs", "In situ, left out", "Benign, left out")
    )
    left_out = int(re.search(r"Notes without room here: (\d+)", text)[1])
    assert 0 < len(NOTES) - text.count("Note ") <= left_out


def test_a_patch_classifiers_report_is_one_page(browser, tmp_path):
    labels = tumor(2400, 2400)
    findings = findings_of(labels, cluster(100, 100, 30), notes=NOTES)
    findings = replace(
        findings, epithelium_probability=sparse(np.where(labels == 1, 250, 9).astype(np.uint8))
    )
    pages, overview_px, text = printed(browser, store(tmp_path, findings))
    assert (pages, overview_px > 100, "Heat map" in text) == (1, True, True)
