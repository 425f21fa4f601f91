"""The layer of cells, the TILs, and the review of a slide that the models cannot read."""

import io
import re

import numpy as np
from label_maps import inflamed
from PIL import Image
from playwright.sync_api import expect
from shapely import box
from viewing import SlidePage, corners, row_of

from mitostroma.classes import Cell

CENTRE_UM = 1000, 1000


def test_cells_are_dots_from_20x_and_a_density_of_lymphocytes_from_afar(viewer, analyzed, visit):
    folder = analyzed(inflamed(region_um=box(0, 0, 2000, 2000)), mpp=0.5)

    def color_at(level, x_um, y_um):
        (column, x), (row, y) = (divmod(int(um / 0.5) >> level, 256) for um in (x_um, y_um))
        tile = viewer.get(folder, f"tiles/cells/{level}/{column}/{row}")
        return Image.open(io.BytesIO(tile.content)).convert("RGBA").getpixel((x, y))

    # The last is on a dot whose centre, at 510 µm, lies in the tile before.
    for point_um, kind in {(10, 10): 1, (1030, 510): 2, (1030, 1510): 3, (512, 510): 2}.items():
        assert color_at(0, *point_um) == (*Cell(kind).color, 255)
    assert color_at(0, 1040, 520)[3] == 0
    # Half the scale is viridis's teal, and none its violet.
    assert np.allclose(color_at(3, 1000, 500)[:3], (33, 145, 140), atol=8)
    assert np.allclose(color_at(3, 1000, 1500)[:3], (68, 1, 84), atol=8)

    slide = SlidePage(visit(viewer.page_of(folder)))
    slide.shows(tils="6.3 %", tumor_cells="66.7 %")
    slide.press("o", "l", "e")
    slide.has_loaded("img[src*='tiles/cells']")
    slide.trace(corners(-50, 1000, 2050, 2050), CENTRE_UM)
    slide.shows(tils="12.5 %")
    slide.sign("bed")
    assert [row_of(folder)[name] for name in ("til_percent", "reviewed_til_percent")] == ["6.25", "12.5"]
    expect(visit(viewer.page_of(folder, "report.html")).locator(".cards")).to_contain_text("Stromal TILs12.5")


def test_a_slide_without_cells_offers_no_layer(viewer, first, visit):
    page = SlidePage(visit(viewer.page_of(first))).page
    expect(page.locator("#cells-switch")).to_be_hidden()
    expect(page.locator("#cell-shares")).to_be_hidden()


def test_an_unfamiliar_slide_says_so_and_can_be_drawn_counted_and_signed(viewer, analyzed, visit):
    folder = analyzed(inflamed(is_unfamiliar=True), case="Odd")
    expect(visit(viewer.link).locator("tbody", has_text="Odd").locator(".unfamiliar")).to_have_count(1)
    report = visit(viewer.page_of(folder, "report.html")).inner_text("body")
    assert "The models cannot read this slide" in report
    assert not re.search(r"no invasive|0\.00", report, re.IGNORECASE)

    slide = SlidePage(visit(viewer.page_of(folder)))
    expect(slide.page.locator("#advice h2")).to_have_text("The models cannot read this slide")
    slide.shows(bed_area="–", count_unit="not counted")
    expect(slide.button("Sign off the bed")).to_be_disabled()
    slide.press("Enter")
    slide.trace(corners(-50, -50, 2050, 2050), CENTRE_UM)
    slide.shows(stroma="50.0 %", count=10)
    slide.press("Enter", *"a" * 9, "r")
    for part in ("bed", "mitoses"):
        slide.sign(part)
    row = row_of(folder)
    assert (row["reason"], row["tumor_bed_mm2"], row["reviewed_tumor_bed_mm2"]) == ("", "", "4.0")
    assert (row["reviewed_mitotic_score"], row["reviewed_til_percent"]) == ("2", "6.25")
    expect(visit(viewer.page_of(folder, "report.html")).locator(".cards")).to_contain_text("9 confirmed")
