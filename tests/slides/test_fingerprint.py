"""A slide is known by its content, not by its name, place or date."""

import shutil

import made_slides
import numpy as np
import pytest
from made_scanner_files import write_mirax

from mitostroma.slides import fingerprint_of, open_slide

FIELD = made_slides.tissue(512, 256)


def test_a_copy_is_the_same_slide_and_one_changed_pixel_is_another(tmp_path):
    rgb = made_slides.glass(1500, 1500)
    path = made_slides.write_image(tmp_path / "a.bmp", rgb)
    before = open_slide(path, mpp=0.5).fingerprint
    assert fingerprint_of(shutil.copyfile(path, tmp_path / "other name.bmp")) == before
    rgb[401, 977, 1] -= 1
    assert fingerprint_of(made_slides.write_image(path, rgb)) != before


@pytest.mark.parametrize("place", [0, 0.31, 0.77, 1])
def test_a_large_file_is_sampled_all_over(tmp_path, place):
    path, size, changed = tmp_path / "large.svs", 200 << 20, 2 << 20
    with path.open("wb") as file:
        file.truncate(size)
    before = fingerprint_of(path)
    with path.open("r+b") as file:
        file.seek(round(place * (size - changed)))
        file.write(np.ones(changed, np.uint8))
    assert fingerprint_of(path) != before


def test_a_mirax_slide_is_its_files_without_what_a_desktop_leaves_there(tmp_path):
    path = write_mirax(tmp_path / "slide.mrxs", FIELD, (0, 0))
    before = open_slide(path).fingerprint
    (tmp_path / "slide/Thumbs.db").write_bytes(b"pictures")
    path, folder = path.rename(tmp_path / "b.mrxs"), (tmp_path / "slide").rename(tmp_path / "b")
    assert open_slide(folder).fingerprint == before
    with (folder / "Data0000.dat").open("ab") as file:
        file.write(b"more")
    assert open_slide(path).fingerprint != before
