"""The bundled models on pieces of real whole slides. The lobular piece's marks are model-labelled."""

import numpy as np
import pytest
import shapely
from made_slides import write_svs
from stored_results import shapes

from mitostroma import analyze, open_slide

LOBULAR_PX = shapely.box(3600, 1500, 5500, 2600)
COLLAGEN_PX = shapely.box(600, 0, 2700, 1e5) | shapely.box(9000, 0, 11000, 1e5)


def analyzed(path, out, **options):
    [result] = analyze(path, out, **options)
    assert result.status == "ok", result.error
    return result


def share_in_bed(result, area_px):
    path = result.folder / "tissue.geojson"
    tissue = shapely.union_all([*shapes(path, "Epithelium"), *shapes(path, "Stroma")]) & area_px
    return (shapely.union_all(shapes(path, "Tumor bed")) & tissue).area / tissue.area


def pixels(path, mpp):
    with open_slide(path) as slide:
        return slide.read(slide.extent(mpp), mpp)


def test_a_lobular_carcinoma_is_in_the_bed_and_the_collagen_beside_it_is_not(data, tmp_path):
    result = analyzed(data / "pieces/lobular.tif", tmp_path)
    assert share_in_bed(result, LOBULAR_PX) >= 0.8
    assert share_in_bed(result, COLLAGEN_PX) <= 0.2
    assert 50 < result.stroma_percent < 97
    assert result.mitoses is not None


@pytest.mark.parametrize("name", ["scar", "lymph-node"])
def test_tissue_without_carcinoma_has_no_bed_and_no_figure(data, tmp_path, name):
    result = analyzed(data / f"pieces/{name}.tif", tmp_path)
    assert (result.reason, result.tumor_bed_mm2) == ("no_invasive", 0)
    assert result.stroma_percent is result.mitoses is result.hotspot_count is result.mitotic_score is None


def test_a_frozen_carcinoma_is_found(data, tmp_path):
    """The models have learnt from this section, so this guards the path from them to the bed and no more."""
    result = analyzed(data / "pieces/frozen.tif", tmp_path, only="tissue")
    assert result.tumor_bed_mm2 > 0.5 * result.tissue_mm2
    assert result.stroma_percent < 90  # with its dark cords taken for stroma, it is about 94


@pytest.mark.parametrize("name", ["scar", "lymph-node"])
def test_other_tissue_beside_a_tumor_changes_no_figure(data, tmp_path, name):
    tumor = pixels(data / "pieces/lobular.tif", 1.0)[:, 1500:3200]
    other = pixels(data / f"pieces/{name}.tif", 1.0)[: len(tumor), :2000]
    both = np.full((len(tumor), 5200, 3), 243, np.uint8)
    both[:, :1700] = tumor
    alone = analyzed(write_svs(tmp_path / "alone.svs", both, mpp=1.0), tmp_path, only="tissue")
    both[: len(other), 3200 : 3200 + other.shape[1]] = other
    beside = analyzed(write_svs(tmp_path / "beside.svs", both, mpp=1.0), tmp_path, only="tissue")
    assert beside.tissue_mm2 > alone.tissue_mm2 + 0.5
    assert beside.tumor_bed_mm2 == pytest.approx(alone.tumor_bed_mm2, rel=0.01)
    assert beside.stroma_percent == pytest.approx(alone.stroma_percent, abs=0.2)
