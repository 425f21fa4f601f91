"""Which core is whose."""

import io
import json

import cv2
import made_slides
import numpy as np
import pytest
import shapely
from made_arrays import SLIDE, centres_um, discs, grid, name, surveyed, write_map
from PIL import Image

from mitostroma.errors import InputError
from mitostroma.slides import open_slide
from mitostroma.survey.cores.maps import read_map
from mitostroma.survey.cores.picture import draw_array
from mitostroma.survey.cores.placing import place_cores
from mitostroma.survey.mask import survey


def cases_at(places):
    return {place: f"P{name(place)}" for place in places}


@pytest.fixture
def place(tmp_path):
    def place_on(is_tissue, cases=None):
        tma_map = cases and read_map(write_map(tmp_path / "map.csv", cases))
        return place_cores(surveyed(is_tissue), tma_map, SLIDE)

    return place_on


def assert_right(cores, cases, centres, found):
    """Every mapped position has its name and case, and its own tissue or none."""
    named = {core.name: core for core in cores if core.case}
    assert {key: core.case for key, core in named.items()} == {name(at): case for at, case in cases.items()}
    for at in cases:
        core = named[name(at)]
        assert np.linalg.norm(core.centre_um - centres[at]) < (150 if at in found else 450)
        assert (core.outline_um is not None) == (at in found)


def damaged_array(seed, *, loses_edge):
    random = np.random.default_rng(seed)
    columns, rows = random.integers(4, 11), random.integers(4, 8)
    places = [at for at in grid(columns, rows) if at == (0, 0) or random.random() > 0.05]
    markers = [[], [(-1, -1)], [(-2, 0)], [(0, rows)], [(-1.5, -0.5)], [(0, -1)]][seed % 6]
    lost_row = random.choice([0, rows - 1]) if loses_edge else random.choice([-9, *range(1, rows - 1)])
    found = [at for at in places if at[1] != lost_row and random.random() > 0.12]
    shape = dict(
        zip(("degrees", "shear", "bend"), random.uniform(-1, 1, 3) * (8, 0.06, 0.04 * columns), strict=True)
    )
    centres = centres_um(places + markers, **shape, jitter=0.08, seed=seed)
    return cases_at(places), centres, found, discs(centres[at] for at in found + markers)


def test_tilted_drifting_arrays_with_losses_are_placed_rightly_or_refused(place):
    refusals = []
    for seed in range(60):
        cases, centres, found, is_tissue = damaged_array(seed, loses_edge=False)
        try:
            assert_right(place(is_tissue, cases), cases, centres, found)
        except InputError as error:
            refusals.append(error)
    assert len(refusals) <= 6


def test_a_lost_edge_row_never_gives_a_core_to_another_patient(place):
    placed = 0
    for seed in range(60):
        cases, centres, found, is_tissue = damaged_array(seed, loses_edge=True)
        try:
            assert_right(place(is_tissue, cases), cases, centres, found)
            placed += 1
        except InputError:
            pass
    assert placed >= 10  # the maps' gaps decide many


@pytest.mark.parametrize("marker", [[], [(0, 4)], [(-1, -1)]])
def test_a_full_map_cannot_tell_which_edge_row_is_lost_until_it_is_marked(place, marker):
    cases, found = cases_at(grid(5, 4)), grid(5, 4)[5:]
    centres = centres_um([*cases, *marker])
    is_tissue = discs(centres[at] for at in found + marker)
    with pytest.raises(InputError, match=r"more than one placement.*may be [AB]-1 .* or [AB]-1.*\(lost\)"):
        place(is_tissue, cases)
    marked = {at: case if at in found else f"{case} (lost)" for at, case in cases.items()}
    assert_right(place(is_tissue, marked), cases, centres, found)


@pytest.mark.parametrize(
    ("columns", "rows", "lost"),
    [(2, 1, []), (1, 3, []), (5, 1, [(2, 0)]), (2, 2, [(1, 1)]), (3, 2, [(0, 0)]), (3, 3, grid(3, 2)[3:])],
)
def test_small_arrays(place, columns, rows, lost):
    cases = cases_at(grid(columns, rows))
    centres, found = centres_um(cases, degrees=3), [at for at in cases if at not in lost]
    assert_right(place(discs(centres[at] for at in found), cases), cases, centres, found)


@pytest.mark.parametrize("gap", [1.5, 2])
def test_sectors_fit_a_map_with_an_empty_column_between_them(place, gap):
    cases = cases_at(at for at in grid(11, 3) if at[0] % 4 != 3)
    lying = {at: (at[0] + at[0] // 4 * (gap - 2), at[1]) for at in cases}
    centres = dict(zip(cases, centres_um(lying.values(), degrees=-2, jitter=0.04).values(), strict=True))
    assert_right(place(discs(centres.values()), cases), cases, centres, cases)


def test_staggered_rows_fit_a_chequered_map(place):
    cases = cases_at(at for at in grid(10, 5) if sum(at) % 2 == 0)
    lying = centres_um([(x / 2, y * 0.87) for x, y in cases], degrees=2, jitter=0.03)
    centres = dict(zip(cases, lying.values(), strict=True))
    assert_right(place(discs(centres.values()), cases), cases, centres, cases)
    assert [core.name for core in place(discs(centres.values()))] == list(map(name, cases))


@pytest.mark.parametrize(
    ("turn", "said"),
    [(np.flipud, "top to bottom"), (np.fliplr, "left to right"), (np.rot90, "anticlockwise")],
)
def test_a_slide_that_lies_otherwise_than_its_map_is_refused(place, turn, said):
    cases = cases_at(at for at in grid(5, 4) if at != (1, 0))
    with pytest.raises(InputError, match=said):
        place(turn(discs(centres_um(cases).values())), cases)


def test_the_map_of_another_array_is_refused(place):
    is_tissue = discs(centres_um(grid(5, 4)).values())
    with pytest.raises(InputError, match=r"cell C2 .*it is empty, but tma\.svs has a core there"):
        place(is_tissue, cases_at(at for at in grid(5, 4) if at != (2, 1)))
    with pytest.raises(InputError, match="11 of the 20 cores found have no place"):
        place(is_tissue, cases_at(grid(3, 3)))
    with pytest.raises(InputError, match="more than one placement"):
        place(is_tissue, cases_at(grid(6, 5)))
    with pytest.raises(InputError, match="no rows of cores"):
        place(np.pad(np.ones((900, 1500), np.uint8), 50), cases_at(grid(3, 3)))


def test_halves_of_two_cores_are_never_joined(place):
    cases = cases_at(grid(4, 3))
    centres = centres_um(cases)
    is_tissue = discs(centres.values())
    (left, y), (right, _) = (np.round(centres[at] / 4).astype(int) for at in ((1, 1), (2, 1)))
    is_tissue[y - 80 : y + 80, left - 80 : left + 30] = is_tissue[
        y - 80 : y + 80, right - 30 : right + 80
    ] = 0
    cores = {core.name: core.outline_um for core in place(is_tissue, cases)}
    assert cores["B-2"].bounds[2] < (left + right) * 2 < cores["B-3"].bounds[0]


def test_rows_whose_cores_all_touch(place):
    cases = cases_at(grid(5, 3))
    centres = {(x, y): np.array([800 + 590 * x, 800 + 800 * y]) for x, y in cases}
    assert_right(place(discs(centres.values()), cases), cases, centres, cases)


@pytest.mark.parametrize("marker", [(-1, -1), (-1, 0), (0, -1), (-2, 1), (0, -2), (-1.5, -0.5)])
def test_without_a_map_names_keep_the_gaps_and_an_orientation_core_shifts_none(place, marker):
    found = [at for at in grid(5, 5) if at[1] != 2 and at != (1, 0)]
    centres = centres_um([*found, marker], degrees=4, jitter=0.05)
    cores = place(discs(centres.values()))
    assert [core.name for core in cores] == [*map(name, found), "extra-1"]
    assert all(
        core.outline_um.contains(shapely.Point(at)) for core, at in zip(cores, centres.values(), strict=True)
    )


def test_an_array_that_lost_a_third_of_its_cores_is_still_one(place):
    for seed in range(10):
        found = [
            at
            for at, chance in zip(grid(7, 6), np.random.default_rng(seed).random(42), strict=True)
            if chance > 1 / 3
        ]
        assert len(place(discs(centres_um(found, degrees=3, jitter=0.06, seed=seed).values()))) == len(found)


def test_needle_cores_and_scattered_fragments_are_no_array(place):
    needles, fragments = np.zeros((2, 900, 1100), np.uint8)
    for y in range(100, 900, 170):
        cv2.line(needles, (100, y), (1000, y), 1, 110)
    for centre in [(120, 130), (330, 260), (580, 110), (900, 330), (150, 700), (470, 560), (720, 770)]:
        cv2.circle(fragments, centre, 75, 1, -1)
    assert place(needles) == place(fragments) == place(0 * needles) == []


def test_a_scanned_array_with_lost_broken_and_touching_cores_and_its_picture(tmp_path):
    cases = cases_at(grid(5, 4))
    centres = {at: np.round(centre / 4).astype(int) for at, centre in centres_um(cases, degrees=2.3).items()}
    is_tissue = discs(4 * centre for at, centre in centres.items() if at != (1, 1))
    cv2.line(is_tissue, centres[0, 3], centres[1, 3], 1, 12)
    cv2.line(is_tissue, centres[3, 2] + (20, -90), centres[3, 2] + (20, 90), 0, 20)
    path = made_slides.write_svs(tmp_path / "tma.svs", made_slides.paved(is_tissue, mpp=4), mpp=4)
    with open_slide(path) as slide:
        cores = place_cores(survey(slide), read_map(write_map(tmp_path / "map.csv", cases)), slide)
        picture = np.array(Image.open(io.BytesIO(draw_array(slide, cores)))).astype(int)
    for core, (at, centre) in zip(cores, centres.items(), strict=True):
        assert (core.name, core.case, core.outline_um is None) == (name(at), cases[at], at == (1, 1))
        if core.outline_um:
            assert core.outline_um.contains(shapely.Point(4 * centre).buffer(280))
            assert core.outline_um.area < 1.4 * np.pi * 300**2
    y, x = np.argwhere((picture[..., 0] > 150) & (picture[..., 1:].max(axis=2) < 60)).mean(axis=0)
    assert (x, y) == pytest.approx((1.8 * 170, 1.75 * 170), abs=25)  # the red of the lost core


def qupath_export(path, centres, *, radius_um, missing=()):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.Point(centre / SLIDE.mpp).buffer(radius_um / SLIDE.mpp).__geo_interface__,
            "properties": {
                "objectType": "tmaCore",
                "name": name(at),
                "isMissing": at in missing,
                "metadata": {"Case ID": f"P{name(at)}"},
            },
        }
        for at, centre in centres.items()
    ]
    path.write_text(json.dumps(features))
    return read_map(path)


def test_qupaths_grid_is_taken_as_drawn_but_no_circle_takes_its_neighbours_rim(tmp_path):
    cases = cases_at(grid(3, 3))
    centres = centres_um(cases)
    tissue = surveyed(discs(centre for at, centre in centres.items() if at != (1, 1)))
    cores = place_cores(
        tissue, qupath_export(tmp_path / "a.geojson", centres, radius_um=600, missing=[(0, 0)]), SLIDE
    )
    assert_right(cores, cases, centres, set(cases) - {(0, 0), (1, 1)})
    for core, at in zip(cores, cases, strict=True):
        if core.outline_um:
            assert core.outline_um.contains(shapely.Point(centres[at]).buffer(295))
            assert all(
                core.outline_um.distance(shapely.Point(centres[other])) > 300
                for other in set(cases) - {at, (1, 1)}
            )
    elsewhere = qupath_export(
        tmp_path / "b.geojson", {at: xy + 400 for at, xy in centres.items()}, radius_um=320
    )
    with pytest.raises(InputError, match="exported from this slide"):
        place_cores(tissue, elsewhere, SLIDE)
