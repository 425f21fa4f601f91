import csv

import made_slides
import pytest
from made_annotations import (
    asap_shape,
    feature,
    imagescope_region,
    polygon,
    square,
    write_asap,
    write_geojson,
    write_imagescope,
)
from tiny_models import tiny_tissue_model


def test_a_spreadsheets_list_with_a_region_in_each_format(run, tmp_path):
    made_slides.write_svs(tmp_path / "Lame é.svs", made_slides.tissue(512, 512), mpp=None)
    ring, hole = square(40, 40, 400), square(120, 120, 200)
    write_geojson(tmp_path / "qupath.geojson", feature(polygon(ring, hole), "Tumor"))
    write_geojson(tmp_path / "elsewhere.geojson", feature(polygon(square(9000, 0, 400)), "Tumor"))
    write_asap(
        tmp_path / "asap.xml", asap_shape("Polygon", ring, "Tumor"), asap_shape("Spline", hole, "DCIS")
    )
    layer = ("Tumor", imagescope_region(ring), imagescope_region(hole, negative=1))
    write_imagescope(tmp_path / "imagescope.xml", layer)
    regions = ("qupath.geojson", "asap.xml", "imagescope.xml", "elsewhere.geojson")
    rows = [f".\\Lame é.svs;0,5;{region};=HYPERLINK(A1)" for region in regions]
    lines = ["\ufeffBatch 3;;;", "Image;MPP;ROI;Remark", *rows, ";;;", "gone.svs;;;"]
    (tmp_path / "list.csv").write_bytes("\r\n".join(lines).encode())

    options = ["--only", "tissue", "--tissue-model", tiny_tissue_model(tmp_path / "model")]
    classes = ["--roi-class", "Tumor", "--exclude-class", "DCIS"]
    run("analyze", tmp_path / "list.csv", "-o", tmp_path / "out", *options, *classes, status=1)

    with (tmp_path / "out/summary.csv").open(encoding="utf-8-sig", newline="") as file:
        summary = list(csv.DictReader(file))
    done = [row for row in summary if row["status"] == "ok"]
    assert [float(row["tumor_bed_mm2"]) for row in done] == pytest.approx([0.2**2 - 0.1**2] * 3, rel=0.03)
    assert {row["Remark"] for row in done} == {"'=HYPERLINK(A1)"}
    errors = " ".join(row["error"] for row in summary)
    assert "off the slide" in errors
    assert "line 8: the image 'gone.svs' was not found" in errors
