import pytest
from stored_results import rows, shapes


def test_two_real_fields_of_a_case_agree_with_their_files_and_are_pooled(run, data, tmp_path):
    fields = [row for row in rows(data / "mitosis" / "fields.csv") if row["cohort"] == "ICPR2012"][:2]
    lines = [f"{data / 'mitosis' / row['image']},{row['mpp']},P1,2" for row in fields]
    (tmp_path / "list.csv").write_text("\n".join(["image,mpp,case,grade", *lines]))
    run("analyze", tmp_path / "list.csv", "-o", tmp_path / "out")

    results = rows(tmp_path / "out" / "summary.csv")
    for row in results:
        folder, mm2_per_px = tmp_path / "out" / row["folder"], float(row["mpp"]) ** 2 / 1e6
        assert len(shapes(folder / "mitoses.geojson", "Mitosis")) == int(row["mitoses"])
        (bed,) = shapes(folder / "tissue.geojson", "Tumor bed")
        assert bed.area * mm2_per_px == pytest.approx(float(row["tumor_bed_mm2"]), rel=0.01)
        assert (row["mitotic_score"], row["grade"], row["list_grade"]) == ("", "", "2")
    (case,) = rows(tmp_path / "out" / "cases.csv")
    assert int(case["mitoses"]) == sum(int(row["mitoses"]) for row in results)
    assert (case["slides"], case["mitotic_score"], case["reason"], case["list_grade"]) == (
        "2",
        "",
        "too_small",
        "2",
    )
    assert "short of the 2 mm²" in case["notes"]
