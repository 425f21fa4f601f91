import json
import re
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile
from label_maps import EPITHELIUM, canvas, cluster, findings_of, paint, tumor
from stored_results import shapes, store

from mitostroma.results.folder import load_findings

MPP = 3.7


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """A map with salt and pepper across a seam, and figures everywhere, on its specks too."""
    rng, labels = np.random.default_rng(0), tumor(4400, 1800)
    specks = rng.random(labels.shape) < 0.003
    labels[specks] = rng.integers(4, size=specks.sum())
    on_specks = 4 * np.argwhere(specks)[::20, ::-1] + 2
    points_um = np.vstack([rng.uniform(0, (4390, 1790), (500, 2)), on_specks])
    folder = store(tmp_path_factory.mktemp("noisy"), findings_of(labels, points_um), mpp=MPP)
    return labels, folder.path, folder.result()


def test_the_hot_spot_holds_its_count_in_its_area(noisy):
    _, folder, result = noisy
    mitoses = shapes(folder / "mitoses.geojson", "Mitosis")
    (hot_spot,) = shapes(folder / "mitoses.geojson", "Hot spot")
    assert len(mitoses) == result.mitoses
    assert hot_spot.contains(mitoses).sum() == hot_spot.intersects(mitoses).sum() == result.hotspot_count
    assert hot_spot.area * MPP**2 / 1e6 == pytest.approx(result.hotspot_mm2, rel=0.005)


def test_the_polygons_have_the_stated_areas_and_stay_in_the_image(noisy):
    _, folder, result = noisy
    (bed,) = shapes(folder / "tissue.geojson", "Tumor bed")
    assert bed.area * MPP**2 / 1e6 == pytest.approx(result.tumor_bed_mm2, rel=0.005)
    assert bed.contains(shapes(folder / "mitoses.geojson", "Mitosis")).all()
    classes = [
        s for name in ("Epithelium", "Stroma", "Other") for s in shapes(folder / "tissue.geojson", name)
    ]
    tissue = shapely.union_all(classes)
    assert tissue.area == pytest.approx(shapely.area(classes).sum(), rel=1e-5)
    assert tissue.area * MPP**2 / 1e6 == pytest.approx(result.tissue_mm2, rel=0.005)
    assert shapely.box(0, 0, result.run.width_px, result.run.height_px).covers(tissue)


def test_the_label_image_is_the_map_tiled_and_scaled(noisy):
    labels, folder, _ = noisy
    with tifffile.TiffFile(folder / "tissue.ome.tif") as tiff:
        assert tiff.pages[0].is_tiled
        assert 'PhysicalSizeX="4.0"' in tiff.ome_metadata
        assert (tiff.asarray() == labels).all()


def test_every_figure_in_the_record_has_its_unit(noisy):
    record = json.loads((noisy[1] / "result.json").read_text(encoding="utf-8"))
    numbers = {name for name, value in record.items() if type(value) in (int, float)} - {"format_version"}
    assert "hotspot_count" in numbers
    assert numbers <= set(record["units"])


def test_a_detectors_outlines_are_written_even_when_they_cross_themselves(tmp_path):
    findings = findings_of(canvas(400, 400, EPITHELIUM), [(100, 100), (200, 200), (300, 300)])
    square, bow_tie = (
        np.array([(-4, -4), (4, -4), (4, 4), (-4, 4)]),
        np.array([(-4, -4), (4, 4), (4, -4), (-4, 4)]),
    )
    outlines_um = [square + 100.0, bow_tie + 200.0, np.full((2, 2), 300.0)]
    folder = store(
        tmp_path, replace(findings, candidates=replace(findings.candidates, outlines_um=outlines_um)), mpp=1
    )
    written = shapes(folder.path / "mitoses.geojson", "Mitosis")
    assert [(shape.centroid.x, shape.area) for shape in written] == [(100, 64), (200, 32), (300, 0)]
    assert (load_findings(folder.result()).candidates.outlines_um[1] == outlines_um[1]).all()


def test_the_report_stands_alone_shows_the_range_and_keeps_text_as_text(tmp_path):
    labels = paint(tumor(5000, 5000), 900, 900, 1300, 1300, EPITHELIUM)
    folder = store(
        tmp_path,
        findings_of(labels, cluster(1000, 1000, 16), false_per_mm2=0.1),
        "a&<b>.png",
        case="<script>x</script>",
    )
    page = (folder.path / "report.html").read_text(encoding="utf-8")
    assert f"<b>{folder.result().score_range}</b>" in page
    assert "research use" in page
    assert "<script" not in page
    assert "a&amp;&lt;b&gt;.png" in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    assert page.count("<img") == 16
