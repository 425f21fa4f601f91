"""A result in Python, as the manual shows it."""

import copy
import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from documented import code_blocks
from label_maps import inflamed
from PIL import Image
from stored_results import store, store_failure

import mitostroma
from mitostroma.errors import InputError, UsageError

LISTED = {"subtype": "<b>TNBC</b>", "ER status": "negative", "grade": "3"}


def test_the_manuals_example_runs_without_the_slide(tmp_path, monkeypatch, capsys):
    store(tmp_path, inflamed(), mpp=4, extra=LISTED)
    (tmp_path / "slide.png").unlink()
    (tmp_path / "out").rename(tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    (example,) = (block for block in code_blocks("python.md", "python") if "load_results" in block)
    exec(example, names := {})
    result, printed = names["result"], capsys.readouterr().out.splitlines()
    assert "slide.png" in printed[0] and len(repr(result)) < 200
    assert printed[2] == "<b>TNBC</b> negative"
    assert (result.grade, result.list_grade) == (None, "3")
    assert (names["epithelium_mm2"], names["lymphocytes"]) == (pytest.approx(2), 2500)
    assert len(names["in_hotspot_x"]) == result.hotspot_count == 10
    assert (names["mitoses"]["x"].min(), names["cells"]["y"].min()) == (25, 2.5)

    picture = np.asarray(Image.open("overlay.png"), int)
    assert picture[25, 25].tolist() == [0, 255, 255]  # a mitosis
    # Half the slide's pink, and half the class's color.
    assert picture[400, [60, 250]] == pytest.approx(np.array([(188, 100, 118), (188, 180, 172)]), abs=4)
    assert pickle.loads(pickle.dumps(result)) == copy.deepcopy(result) == result
    with pytest.raises(KeyError, match="subtype, ER status"):
        result["HER2"]


def test_the_display_keeps_text_as_text_and_needs_no_folder(tmp_path):
    folder = store(tmp_path, inflamed(), "<i>.png", extra=LISTED)
    (result,) = mitostroma.load_results(tmp_path / "out")
    page = result._repr_html_()
    assert all(
        words in page for words in ("&lt;i&gt;.png", "&lt;b&gt;TNBC", "til_percent", "data:image/jpeg")
    )
    shutil.rmtree(folder.path)
    assert "til_percent" in result._repr_html_()


def test_what_was_not_looked_for_gives_its_cause_and_no_empty_table(tmp_path):
    store(tmp_path, replace(inflamed(cells=None, notes=("Too coarse.",)), candidates=None), "a.png")
    store(tmp_path, inflamed(is_unfamiliar=True), "b.png")
    store_failure(tmp_path / "out", tmp_path / "c.svs", status="failed", error="It is damaged.")
    coarse, unfamiliar, failed = mitostroma.load_results(tmp_path / "out")
    for method, cause in [
        (coarse.cell_table, "no cells. Too coarse"),
        (coarse.mitosis_table, "not searched"),
        (unfamiliar.mitosis_table, "cannot read"),
        (failed.overlay, "damaged"),
    ]:
        with pytest.raises(InputError, match=cause):
            method()
    assert "It is damaged." in failed._repr_html_()


@pytest.mark.parametrize("pixels", [np.zeros((9, 9, 3), np.uint8), Image.new("RGB", (9, 9))])
def test_pixels_in_place_of_a_path_are_refused_with_the_remedy(tmp_path, pixels):
    for inputs in (pixels, [pixels]):
        with pytest.raises(UsageError, match="Save an array or an image first"):
            mitostroma.analyze(inputs, tmp_path / "out", mpp=0.5)
    with pytest.raises(UsageError, match="Save an array"):
        mitostroma.open_slide(pixels, mpp=0.5)
    assert not (tmp_path / "out").exists()
