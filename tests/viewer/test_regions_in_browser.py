"""Putting in what the lesion model left out, and taking out what it did not."""

from dataclasses import replace

import pytest
import shapely
from viewing import SlidePage, corners, two_clusters

from mitostroma.classes import Lesion
from mitostroma.measure.bed import cut_bed
from mitostroma.measure.tumor_cells import LesionRegion, Lesions
from mitostroma.review import Draw

IN_SITU = shapely.box(500, 500, 1500, 1500) - shapely.box(600, 600, 800, 800)  # around the first hot spot
INSIDE_UM = 1300, 700


def with_in_situ(**others):
    findings = two_clusters(**others)
    invasive = cut_bed(findings.labels, shapely.box(0, 0, 5600, 2000) - IN_SITU).labels
    return replace(findings, lesions=Lesions((LesionRegion(Lesion.IN_SITU, IN_SITU),), invasive))


def test_a_click_puts_a_region_in_or_takes_it_out_but_no_stray_one(viewer, analyzed, visit):
    folder = analyzed(with_in_situ())
    hand = SlidePage(page := visit(viewer.page_of(folder)))
    hand.press("o")
    hand.click_on(INSIDE_UM)
    hand.shows(count=9, drawn="Put in 1Remove")
    (drawn,) = folder.review().all_of(Draw)
    assert (drawn.kind, drawn.shape_um.area) == ("invasive", pytest.approx(IN_SITU.area))
    hand.click_on(INSIDE_UM)
    hand.shows(count=8, drawn="")

    hand.sign("bed")
    with page.expect_event("dialog") as asked:
        hand.click_on(INSIDE_UM)
    asked.value.dismiss()
    hand.button("Withdraw the sign-off of the bed").click()
    hand.shows(bed_state="Automatic")
    page.mouse.dblclick(*hand.on_screen(INSIDE_UM, (2800, 1000)))  # which zooms
    page.wait_for_timeout(1000)

    hand.press("o", "g")
    hand.trace(corners(4200, 600, 5000, 1400))
    hand.shows(count=0, drawn="Benign 2Remove")
    kinds = [step.kind for step in folder.review().actions]
    assert kinds == ["invasive", "remove", "sign", "withdraw", "benign"]


def test_in_a_users_own_bed_a_region_is_only_suspected_until_it_is_clicked(viewer, analyzed, visit):
    folder = analyzed(with_in_situ(region_um=shapely.box(0, 0, 5600, 2000)))
    hand = SlidePage(page := visit(viewer.page_of(folder)))
    hand.press("o")
    page.mouse.move(*hand.on_screen(INSIDE_UM, (2800, 1000)))
    hand.shows(count=9, hint_text="In situ: suspected, and in your bed. Click to take it out.")
    hand.click_on(INSIDE_UM)
    hand.shows(count=8, drawn="In situ 1Remove", bed_notes="")
