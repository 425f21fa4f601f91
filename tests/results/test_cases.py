from pathlib import Path

import pytest
import shapely
from stored_results import DETECTOR

from mitostroma.measures import mitotic_score
from mitostroma.results import Provenance, Result, Settings
from mitostroma.results.cases import case_rows

RUN = Provenance(
    program_version="1",
    slide_fingerprint="",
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
        "findings_sha256": f"{name}{region}",
        "region_wkt_um": region and shapely.box(*region).wkt,
        "tumor_bed_mm2": epithelium + stroma,
        "epithelium_mm2": epithelium,
        "stroma_mm2": stroma,
        "mitoses": mitoses,
    }
    if hotspot is not None:
        fields |= {"hotspot_count": hotspot, "hotspot_mm2": 2, "mitotic_score": mitotic_score(hotspot, 2)}
    return Result(**fields | others)


def only_row(*results):
    (row,) = case_rows(results)
    return row


def test_a_case_takes_the_highest_hot_spot_and_field_and_sums_the_areas():
    row = only_row(
        result("a", 9, 1, 20, hotspot=6, field_stroma_percent=30),
        result("b", 1, 4, 12, hotspot=11, field_stroma_percent=85),
        result("c", status="failed", provenance=None),
    )
    assert (row["hotspot_count"], row["mitotic_score"], row["mitotic_score_low"]) == (11, 2, 1)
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


def test_microarray_cores_are_never_pooled():
    row = only_row(*(result("tma", 0.5, 0.3, 4, is_microarray_core=True) for _ in range(4)))
    assert row.get("mitoses") is row.get("stroma_percent") is None
    assert "not pooled" in row["notes"]


def test_a_case_is_reviewed_once_all_that_decides_it_is():
    first = result("a", 9, 1, 20, hotspot=16, reviewed_hotspot_count=5, reviewed_mitotic_score=1)
    assert "reviewed_mitotic_score" not in only_row(first, result("b", 9, 1, 20, hotspot=9))
    fields = [
        result(f"f{i}", 0.6, 0.5, 9, reviewed_field_mitoses=5, reviewed_field_mm2=1.1) for i in range(2)
    ]
    row = only_row(first, *fields)
    assert (row["reviewed_hotspot_count"], row["reviewed_mitotic_score"]) == (10, 2)
