from pathlib import Path

import pytest
import shapely
from stored_results import DETECTOR

from mitostroma.measure.columns import Measurements
from mitostroma.measure.layout import Settings
from mitostroma.measure.score import mitotic_score, stroma_percent
from mitostroma.results.cases import case_rows
from mitostroma.results.result import Provenance, Result
from mitostroma.review.signatures import Reviewed

RUN = Provenance(
    program_version="1",
    width_px=1,
    height_px=1,
    mpp=0.25,
    mpp_source="file",
    models=[DETECTOR],
    settings=Settings(),
)


def result(name, epithelium=0.06, stroma=0.03, mitoses=1, hotspot=None, region=None, **others):
    fields = {
        "path": Path(name),
        "folder": Path(name),
        "case": "P1",
        "status": "ok",
        "provenance": RUN,
        "review": Reviewed(unsigned=("bed", "mitoses")),
        "stroma_percent": stroma_percent(epithelium, stroma),
        "region_wkt_um": region and shapely.box(*region).wkt,
        "tumor_bed_mm2": epithelium + stroma,
        "epithelium_mm2": epithelium,
        "stroma_mm2": stroma,
        "mitoses": mitoses,
        "counted_mm2": epithelium + stroma,
    }
    if hotspot is not None:
        fields |= {"hotspot_count": hotspot, "hotspot_mm2": 2, "mitotic_score": mitotic_score(hotspot, 2)}
    return Result(**fields | others)


def core(number):
    outline = shapely.box(1000 * number, 0, 1000 * number + 900, 900).wkt
    return {"is_microarray_core": True, "region": f"A-{number}", "region_wkt_um": outline}


def only_row(*results):
    (row,) = case_rows(results)
    return row


def test_a_case_takes_the_highest_hot_spot_and_field_and_sums_the_areas():
    row = only_row(
        result("a", 9, 1, 20, hotspot=6, field_stroma_percent=30),
        result("b", 1, 4, 12, hotspot=11, field_stroma_percent=85),
        result("c", status="failed", provenance=None),
    )
    assert (row["hotspot_count"], row["mitotic_score"], row["reason"]) == (11, 2, None)
    assert (row["stroma_percent"], row["field_stroma_percent"], row["mitoses"]) == (33.33, 85, 32)
    assert "left out: c" in row["notes"]


def test_camera_fields_are_scored_from_two_square_millimetres_on():
    fields = [result(f"field{index}") for index in range(23)]
    row = only_row(*fields)
    assert (row["hotspot_count"], row["hotspot_mm2"], row["mitotic_score"]) == (23, 2.07, 3)
    short = only_row(*fields[:22])
    assert (short["mitoses"], short.get("mitotic_score")) == (22, None)
    assert "0.020 mm² short" in short["notes"]


def test_specimens_are_apart_and_results_without_a_case_are_in_no_row():
    rows = case_rows([result("a", specimen="left"), result("b", specimen="right"), result("c", case=None)])
    assert [(row["specimen"], row["mitoses"]) for row in rows] == [("left", 1), ("right", 1)]


@pytest.mark.parametrize(
    ("second", "mitoses"), [((500, 0, 1500, 1000), 5), ((1000, 0, 2000, 1000), 8), (None, 5)]
)
def test_the_same_tissue_is_summed_once(second, mitoses):
    row = only_row(
        result("a", 0.6, 0.4, 5, region=(0, 0, 1000, 1000)), result("a", 0.5, 0.4, 3, region=second)
    )
    assert row["mitoses"] == mitoses


def test_each_region_is_compared_only_with_its_neighbours(monkeypatch):
    compared, intersection = [], shapely.intersection
    monkeypatch.setattr(shapely, "intersection", lambda *two: (compared.append(two), intersection(*two))[1])
    assert only_row(*(result("a", region=(x, 0, x + 1, 1)) for x in range(200)))["mitoses"] == 200
    assert 0 < len(compared) < 10 * 200


def test_microarray_cores_are_pooled_only_by_a_map():
    row = only_row(*(result("tma", 0.5, 0.3, 4).model_copy(update=core(n)) for n in range(4)))
    assert row.get("mitoses") is row.get("stroma_percent") is None
    assert "not pooled" in row["notes"]


def test_a_map_makes_them_one_patients():
    cores = (result("tma", 0.5, 0.3, 4, tma_map="map.csv").model_copy(update=core(n)) for n in range(3))
    assert only_row(*cores)["hotspot_count"] == 12


def test_an_image_without_tumor_enters_no_figure_of_the_bed():
    row = only_row(
        result("a", 0.19, 0.81, 4, in_situ_mm2=1), result("b", 0, 0.7, 0, in_situ_mm2=2, reason="no_invasive")
    )
    assert (row["stroma_percent"], row["mitoses_per_mm2"], row["in_situ_mm2"]) == (81, 4, 3)
    assert only_row(result("b", 0, 0.7, 0, reason="no_invasive"))["reason"] == "no_invasive"


def test_the_lists_columns_are_carried_where_the_rows_agree():
    first = result("a", extra={"hospital": "North", "block": "1", "os_months": "61", "grade": "2"})
    row = only_row(first, result("b", case="p1", extra={"hospital": "North", "block": "2", "os_months": ""}))
    assert [row[name] for name in ("hospital", "block", "os_months", "list_grade")] == [
        "North",
        None,
        "61",
        "2",
    ]


def signed(unsigned, tubules=None, pleomorphism=None, **changes):
    figures = Measurements(**dict(unsigned.measurements) | changes)
    parts = {"bed": figures, "mitoses": figures}
    review = Reviewed(
        stage="reviewed",
        reviewer="A",
        signed=parts,
        has_tumor=True,
        tubules=tubules,
        pleomorphism=pleomorphism,
    )
    return unsigned.model_copy(update={"review": review})


def test_a_case_is_reviewed_once_all_that_decides_it_is():
    first = signed(result("a", 9, 1, 20, hotspot=16), 3, 2, hotspot_count=5, mitotic_score=1)
    other = result("b", 9, 1, 20, hotspot=9)
    assert only_row(first, other)["reviewed_mitotic_score"] is None
    assert [only_row(*some)["review_state"] for some in ([first], [other], [first, other])] == [
        "reviewed",
        "unreviewed",
        "partial",
    ]
    assert only_row(first, result("c", status="failed", provenance=None))["review_state"] == "partial"
    closed = other.model_copy(update={"review": Reviewed(stage="reviewed", verdict="not_assessable")})
    assert only_row(first, closed)["reviewed_mitotic_score"] == 1
    row = only_row(first, *(signed(result(f"f{i}", 0.6, 0.5, 9), mitoses=5) for i in range(2)))
    assert (row["reviewed_hotspot_count"], row["reviewed_mitotic_score"], row["grade"]) == (10, 2, 2)
    assert (row["reviewed_hotspot_mm2"], row["reviewed_tumor_bed_mm2"]) == (2.2, 12.2)
    assert (row["reviewed_mitoses"], row["mitoses"]) == (30, 38)


def test_a_signed_bed_too_small_for_a_score_still_gives_its_count():
    row = only_row(signed(result("a", 9, 1, 20, hotspot=16), **dict(result("a", 1.5, 0.43, 9).measurements)))
    assert (row["reviewed_mitoses"], row["reviewed_mitoses_per_mm2"]) == (9, 4.663)
    assert row["reviewed_mitotic_score"] is None
    assert "The beds too small for a hot spot hold 9 mitoses in 1.930 mm²" in row["notes"]


def test_a_sign_off_puts_an_end_to_the_reason_that_it_contradicts():
    left_open = result(
        "a", 9, 1, 20, hotspot=9, field_stroma_percent=30, notes=("No score until a review.", "Ink.")
    )
    left_open = left_open.model_copy(update={"mitotic_score": None, "reason": "uncertain"})
    done = signed(left_open, mitotic_score=2)
    assert (only_row(left_open)["reason"], left_open.reviewed_reason) == ("uncertain", "uncertain")
    assert (only_row(done)["reason"], done.reviewed_reason, done.reviewed_notes) == (None, None, ("Ink.",))


def test_a_case_does_not_wait_for_the_mitoses_of_a_bed_that_is_signed_as_empty():
    review = Reviewed(stage="reviewed", reviewer="A", signed={"bed": Measurements(tumor_bed_mm2=0)})
    emptied = result("b", 9, 1, 20, hotspot=16).model_copy(update={"review": review})
    assert only_row(signed(result("a", 9, 1, 20, hotspot=5)), emptied)["reviewed_mitotic_score"] == 1
    assert only_row(emptied)["reason"] == emptied.reviewed_reason == "no_invasive"
