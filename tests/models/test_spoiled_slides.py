"""The bundled models on real tissue with what real slides add to it. Each has a clean twin."""

import subprocess
import sys

import numpy as np
import pytest
import shapely
import tifffile
from made_regions import write_regions

from mitostroma import analyze

TWINS = ["atypia-dust", "atypia-pigment", "atypia-margin-ink", "atypia-mirrored", "icpr-jpeg70"]
OTHERS = ["atypia-clean", "icpr-clean", "atypia-lane-1um", "nki-clean", "nki-planted"]
OTHERS += ["quiet-clean", "quiet-planted"]


@pytest.fixture(scope="module")
def results(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spoiled")
    subprocess.run([sys.executable, data.parent / "tools/spoiled.py", folder, *TWINS, *OTHERS], check=True)
    return {result.path.stem: result for result in analyze(folder, tmp_path_factory.mktemp("out"))}


@pytest.mark.parametrize("name", TWINS)
def test_the_count_is_that_of_the_clean_twin(results, name):
    clean = results[f"{name.split('-')[0]}-clean"]
    assert clean.mitoses >= 20
    assert results[name].mitoses == pytest.approx(clean.mitoses, rel=0.15)


@pytest.mark.parametrize("strength", [0.5, 0.35])
def test_a_faded_section_gives_the_count_of_a_fresh_one(results, tmp_path, strength):
    clean = results["atypia-clean"]
    faded = 242 * (tifffile.imread(clean.path).clip(1) / 242) ** strength
    tifffile.imwrite(tmp_path / "faded.tif", np.rint(faded).astype(np.uint8))
    [result] = analyze(tmp_path / "faded.tif", tmp_path / "out", mpp=clean.run.mpp)
    assert result.mitoses == pytest.approx(clean.mitoses, rel=0.15)


def test_a_lane_that_is_out_of_focus_leaves_the_count(results):
    clean, soft = results["atypia-clean"], results["atypia-lane-1um"]
    assert clean.counted_mm2 == pytest.approx(clean.tumor_bed_mm2, rel=0.01)
    assert soft.counted_mm2 == pytest.approx(0.6 * clean.counted_mm2, rel=0.15)


def test_a_lab_that_marked_no_mitoses_has_some(results):
    assert results["nki-clean"].mitoses >= 2


def test_mitoses_that_are_planted_in_a_dark_lab_are_found_as_in_their_own(results):
    dark, own = (
        results[f"{lab}-planted"].mitoses - results[f"{lab}-clean"].mitoses for lab in ("nki", "quiet")
    )
    assert own >= 18
    assert dark >= 0.8 * own


def test_a_scar_has_hardly_any_even_as_a_users_region(data, tmp_path):
    roi = write_regions(tmp_path / "all.geojson", {"all": ("Tumor", shapely.box(0, 0, 4096, 3072))})
    [result] = analyze(data / "pieces/scar.tif", tmp_path / "out", roi=roi)
    assert result.counted_mm2 > 1
    assert result.mitoses <= 1
