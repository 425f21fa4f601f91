from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from mitostroma.classes import Cell
from mitostroma.datasets import Sample, fields_of, read_cells, read_image, read_mask, read_outlines
from mitostroma.errors import InputError

PINK, DARK = (230, 160, 200), (60, 20, 90)


@pytest.fixture
def slide(tmp_path):
    """Return 7.2 mm² at 2 µm/px: tissue in the left 1 mm with a dark spot, and then glass."""
    pixels = np.full((1203, 1501, 3), 245, np.uint8)
    pixels[:, :500] = PINK
    pixels[300:320, 260:280] = DARK
    Image.fromarray(pixels).save(tmp_path / "slide.png")
    return Sample(tmp_path / "slide.png", "P1", "Lab", "train", 2.0, label="no_carcinoma")


def fields(sample, most=100, seed=0):
    return fields_of(sample, 500, most, np.random.default_rng(seed))


def corners(sample, **options):
    return [(field.field_px.x, field.field_px.y) for field in fields(sample, **options)]


def reduced(slide, left, top, side, size=(150, 120)):
    plane = np.zeros(size[::-1], np.uint8)
    plane[top : top + side, left : left + side] = 1
    Image.fromarray(plane).save(path := slide.image.with_name("plane.png"))
    return path


def test_an_ordinary_image_stays_whole(slide):
    small = replace(slide, mpp=1.0)
    assert fields(small) == [small]


def test_fields_cover_the_tissue_and_no_glass(slide):
    assert corners(slide) == [(x, y) for y in range(0, 1203, 250) for x in (0, 250)]
    first, *_, last = fields(slide)
    assert [read_image(first).shape, read_image(first, 1).shape] == [(250, 250, 3), (500, 500, 3)]
    assert (read_image(last).shape, last.label) == ((203, 250, 3), "no_carcinoma")


def test_the_seed_decides_which_fields_are_taken(slide):
    assert len(corners(slide, most=3)) == 3
    assert corners(slide, most=3) == corners(slide, most=3) != corners(slide, most=3, seed=1)


@pytest.mark.parametrize(("column", "read"), [("mask", read_mask), ("outlines", read_outlines)])
def test_a_small_label_in_a_reduced_image_lies_on_its_pixels(slide, column, read):
    (field,) = fields(replace(slide, **{column: reduced(slide, 28, 30, 2)}))
    rows, columns = np.nonzero(read(field))
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == pytest.approx((50, 70, 30, 50), abs=1)
    assert tuple(read_image(field)[60, 20]) == DARK


def test_a_reduced_image_must_have_the_slides_shape_and_a_small_image_its_size(slide):
    with pytest.raises(InputError, match=r"plane\.png: it is 150 × 100"):
        fields(replace(slide, mask=reduced(slide, 0, 0, 9, size=(150, 100))))
    with pytest.raises(InputError, match=r"plane\.png: it is 150 × 120"):
        read_mask(replace(slide, mpp=1.0, mask=reduced(slide, 0, 0, 9)))


def test_every_kind_of_label_gets_its_field_even_on_glass(slide):
    (cells := slide.image.with_name("cells.csv")).write_text("x,y,label\n270,310,epithelial\n")
    marked, masked = fields(replace(slide, cells=cells, mask=reduced(slide, 110, 85, 5)))
    assert read_cells(marked)[Cell.EPITHELIAL].tolist() == [[20, 60]]
    assert tuple(read_image(marked)[60, 20]) == DARK
    assert (len(read_cells(masked)[Cell.EPITHELIAL]), read_mask(masked).any()) == (0, True)
