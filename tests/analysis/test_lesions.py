"""The lesion layer through `analyze`, with a model that takes dark tissue for in situ."""

import shutil
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import made_slides
import numpy as np
import pytest
import shapely
from made_regions import write_regions
from stored_results import rows, shapes
from tiny_models import draw_figures, tiny_mitosis_model, tiny_tissue_model

from mitostroma import analyze
from mitostroma.analysis import further
from mitostroma.errors import ModelError
from mitostroma.results.folder import ResultFolder
from mitostroma.results.session import ReviewSession
from mitostroma.review.log import Cancel, Decide, Draw, Open, SignOff
from mitostroma.slides.tiff_plane import TiffPlane
from mitostroma.slides.tiles import DamagedTile
from mitostroma.viewer.opened import OpenResult

CARCINOMA_UM, DUCT_UM = (200, 256), (850, 256)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    card = {"task": "lesion", "classes": ["in_situ", "invasive"], "threshold": 0.7, "mpp": 2}
    card["parameters"] = {"activation": "softmax", "mean": [0, -55, 0]}  # splits at a green of 70
    folder = tmp_path_factory.mktemp("any stain")  # these flat colors would not pass for H&E
    return {
        "tissue_model": tiny_tissue_model(folder / "tissue", stain="any"),
        "lesion_model": tiny_tissue_model(folder / "lesion", stain="any", **card),
        "mitosis_model": tiny_mitosis_model(folder / "mitosis", stain="any"),
    }


def write_slide(path, nests):
    """Write 0.5 mm² of stroma with a nest of 300 µm, and a figure in it, for each green value by place."""
    grain = made_slides.tissue(2048, 1024)[..., 1:2] / 4 - 30
    colors = np.full((1024, 2048, 3), (215, 165, 205))
    for (x, y), green in nests.items():
        colors[2 * y - 300 : 2 * y + 300, 2 * x - 300 : 2 * x + 300] = 150, green, 175
    return made_slides.write_svs(path, draw_figures((colors + grain).astype(np.uint8), nests, 0.5))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    return write_slide(tmp_path_factory.mktemp("mixed") / "mixed.svs", {CARCINOMA_UM: 100, DUCT_UM: 38})


def test_in_situ_disease_is_in_no_figure_until_the_reader_puts_it_in(mixed, models, tmp_path, blocks_run):
    [every] = analyze(mixed, tmp_path, **models | {"lesion_model": None})
    assert (every.mitoses, every.in_situ_mm2) == (2, None)
    blocks_run.clear()
    [result] = analyze(mixed, tmp_path, **models)
    assert {block.layer for block in blocks_run} == {"lesion"}
    assert (result.mitoses, result.benign_mm2) == (1, 0)
    assert result.epithelium_mm2 == pytest.approx(0.09, rel=0.05)
    assert (result.stroma_percent, every.stroma_percent) == pytest.approx((0, 40), abs=6)
    (duct_px,) = shapes(result.folder / "tissue.geojson", "In situ")
    assert duct_px.contains(shapely.Point(np.multiply(DUCT_UM, 2)))
    assert len(shapes(result.folder / "tissue.geojson", "Epithelium")[0].geoms) == 2

    opened = OpenResult(ResultFolder(result.folder), None)
    step = put_in_the_duct(opened)
    put_in = opened.snapshot().measured.figures
    assert (put_in.mitoses, put_in.epithelium_mm2, put_in.in_situ_mm2) == (2, every.epithelium_mm2, 0)
    assert ReviewSession(opened.folder).current().figures == put_in
    assert act(opened, Cancel(kind="undo", target=step.id)).figures.mitoses == 1


def act(opened, action):
    shown = opened.snapshot()
    opened.apply(action, seen_revision=shown.revision, seen_mpp=shown.result.mpp)
    return searched(opened)


def searched(opened):
    wait(filter(None, [opened.search(opened.snapshot())]))
    return opened.snapshot().measured


def put_in_the_duct(opened):
    ring_um = list(opened.snapshot().measured.layout.lesions[0].shape_um.exterior.coords)
    act(opened, step := Draw(kind="invasive", ring_um=ring_um))
    return step


def test_a_bed_that_cannot_be_searched_has_no_count_until_the_slide_is_back(mixed, models, tmp_path):
    slide = Path(shutil.copy(mixed, tmp_path))
    [result] = analyze(slide, tmp_path / "out", **models)
    moved = slide.rename(tmp_path / "moved")
    put_in_the_duct(opened := OpenResult(ResultFolder(result.folder), None))
    shown = opened.snapshot().measured
    assert (shown.figures.mitoses, shown.reason, shown.spots) == (None, "not_searched", [])
    assert "no longer there" in opened.warnings(opened.snapshot())["search"]
    moved.rename(slide)
    assert searched(opened).figures.mitoses == 2


@pytest.fixture(scope="module")
def drawn(mixed, models, tmp_path_factory):
    """An output folder in which the reader has put the duct into the bed, and nothing has searched it."""
    [result] = analyze(mixed, tmp_path_factory.mktemp("drawn"), **models)
    session = ReviewSession(ResultFolder(result.folder))
    ring_um = list(session.current().layout.lesions[0].shape_um.exterior.coords)
    session.apply(Draw(kind="invasive", ring_um=ring_um))
    return result.folder


@pytest.fixture
def folder(drawn, tmp_path):
    return ResultFolder(shutil.copytree(drawn.parent, tmp_path / "out") / drawn.name)


def count_in(folder):
    return searched(OpenResult(folder, None)).figures.mitoses


def test_two_viewers_search_once_and_what_a_kill_left_is_searched_again(folder, blocks_run):
    (folder.path / ".partial-0-a.further.npz").write_bytes(b"PK")
    with ThreadPoolExecutor() as viewers:
        assert list(viewers.map(count_in, [folder, folder])) == [2, 2]
    assert len(blocks_run) == len(set(blocks_run))
    (stored,) = folder.path.glob("*further*")
    stored.write_bytes(stored.read_bytes()[:200])
    assert count_in(folder) == 2


@pytest.mark.parametrize("fault", ["unreadable", "changed"])
def test_a_further_search_that_could_not_read_the_slide_is_not_kept(folder, monkeypatch, fault):
    def unreadable(*_):
        raise DamagedTile

    with monkeypatch.context() as patch:
        if fault == "changed":
            patch.setattr(further, "state_of", lambda _: object())
        else:  # of the duct's tiles only those with the mitosis, so that some tissue is left
            sound = TiffPlane.samples
            patch.setattr(TiffPlane, "samples", lambda *at: (unreadable if at[1:3] == (6, 2) else sound)(*at))
        assert searched(opened := OpenResult(folder, None)).figures.mitoses is None
        assert "changed or could not be read" in opened.warnings(opened.snapshot())["search"]
    assert count_in(folder) == 2


def test_further_findings_go_with_their_analysis_unless_it_is_signed(folder, mixed, models):
    def stored_after(hotspot_area):
        analyze(mixed, folder.path.parent, hotspot_area=hotspot_area, **models)
        return len(list(folder.path.glob("*further*")))

    assert (count_in(folder), stored_after(1)) == (2, 0)
    opened = OpenResult(folder, None)
    for point_um in (CARCINOMA_UM, DUCT_UM):
        act(opened, Decide(kind="accept", point_um=point_um))
    act(opened, SignOff(part="mitoses", name="A"))
    assert stored_after(3) == 1
    assert len(shapes(folder.path / "mitoses.geojson", "Mitosis")) == 2
    assert act(opened, Open()).figures.mitoses == 2
    assert stored_after(4) == 1


def test_the_detector_does_not_run_on_a_slide_without_carcinoma(models, tmp_path, blocks_run):
    analyze(write_slide(tmp_path / "ducts.svs", {CARCINOMA_UM: 38, DUCT_UM: 38}), tmp_path / "out", **models)
    assert {block.layer for block in blocks_run} == {"tissue", "lesion"}
    blocks_run.clear()
    analyze(write_slide(tmp_path / "scar.svs", {}), tmp_path / "out", **models)
    assert {block.layer for block in blocks_run} == {"tissue"}


def test_a_users_region_is_taken_as_given_and_its_suspected_area_reported(mixed, models, tmp_path):
    roi = write_regions(tmp_path / "a.geojson", {"all": ("Tumor", shapely.box(0, 0, 2048, 1024))})
    [result] = analyze(mixed, tmp_path / "out", roi=roi, **models)
    assert (result.mitoses, result.tumor_bed_mm2) == (2, result.tissue_mm2)
    assert result.in_situ_mm2 > 0.08
    assert "look in situ or benign" in " ".join(result.notes)


@pytest.mark.parametrize("hotspot_area", [2, 0.1])
def test_a_slide_without_invasive_carcinoma_gets_no_figure(models, tmp_path, hotspot_area):
    write_slide(tmp_path / "ducts.svs", {CARCINOMA_UM: 38, DUCT_UM: 38})
    (tmp_path / "list.csv").write_text("image,case\nducts.svs,P1")
    analyze(tmp_path / "list.csv", tmp_path / "out", hotspot_area=hotspot_area, **models)
    for table in ("summary.csv", "cases.csv"):
        (row,) = rows(tmp_path / "out" / table)
        assert (row["reason"], row["stroma_percent"], row["mitotic_score"]) == ("no_invasive", "", "")
        assert float(row["in_situ_mm2"]) > 0.16


def test_a_model_of_another_task_is_refused(mixed, models, tmp_path):
    with pytest.raises(ModelError, match="lesion model is needed"):
        analyze(mixed, tmp_path, **models | {"lesion_model": models["tissue_model"]})
    with pytest.raises(ModelError, match="is a lesion model"):
        analyze(mixed, tmp_path, **models | {"tissue_model": models["lesion_model"]})


def test_a_case_of_real_normal_breast_gets_no_figure_from_the_bundled_models(data, tmp_path):
    images = sorted((data / "lesion" / "bach").glob("n*.webp"))[-8:]
    (tmp_path / "list.csv").write_text("\n".join(["image,mpp,case", *(f"{path},1,P1" for path in images)]))
    analyze(tmp_path / "list.csv", tmp_path / "out")
    (case,) = rows(tmp_path / "out" / "cases.csv")
    assert (case["reason"], case["stroma_percent"], case["mitotic_score"]) == ("no_invasive", "", "")
