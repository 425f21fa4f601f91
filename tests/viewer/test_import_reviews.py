"""`mitostroma import reviews`."""

import made_slides
import numpy as np
import pytest
from label_maps import EPITHELIUM, canvas, findings_of
from stored_results import store
from tiny_models import draw_figures

from mitostroma.datasets import read_image, read_manifests
from mitostroma.datasets.importers import import_dataset
from mitostroma.errors import InputError
from mitostroma.results.session import ReviewSession
from mitostroma.review.log import Decide

FOUND = [(60, 60), (160, 60), (60, 160), (160, 160)]
MISSED = 200, 220


def reviewed(tmp_path, name, decisions, **source):
    if not (tmp_path / name).exists():  # a dot at every true figure
        made_slides.write_svs(
            tmp_path / name, draw_figures(made_slides.glass(512, 512), [FOUND[0], MISSED], 0.5)
        )
    folder = store(tmp_path, findings_of(canvas(256, 256, EPITHELIUM), FOUND), name, mpp=0.5, **source)
    session = ReviewSession(folder)
    for kind, point_um in decisions:
        session.apply(Decide(kind=kind, point_um=point_um))
    return folder


def test_decided_figures_become_centred_patches_with_their_latest_verdict(tmp_path, run):
    changes = [("accept", FOUND[1]), ("reject", FOUND[1]), ("reject", FOUND[2]), ("clear", FOUND[2])]
    reviewed(tmp_path, "a.svs", [("accept", FOUND[0]), ("add", MISSED), *changes], case="patient 1")
    reviewed(tmp_path, "P7_b.svs", [("reject", FOUND[3])])
    reviewed(tmp_path, "unreviewed.svs", [])
    run("import", "reviews", tmp_path / "out", "-o", tmp_path / "reviews.csv")

    samples = read_manifests([tmp_path / "reviews.csv"])
    assert sorted((sample.case, sample.label) for sample in samples) == [
        ("P7", "lookalike"),
        ("patient 1", "lookalike"),
        ("patient 1", "mitosis"),
        ("patient 1", "mitosis"),
    ]
    for sample in samples:
        dot = np.argwhere(read_image(sample, 0.5)[..., 0] < 100)
        if sample.label == "mitosis":
            assert dot.mean(axis=0) == pytest.approx((39.5, 39.5), abs=1)
        else:
            assert not len(dot)


def test_a_moved_slide_gives_the_figures_that_were_kept_and_names_the_rest(tmp_path):
    reviewed(tmp_path, "a.svs", [("accept", FOUND[0]), ("add", MISSED)])
    (tmp_path / "a.svs").unlink()
    imported = import_dataset("reviews", tmp_path / "out", tmp_path / "reviews.csv")
    assert len(imported.samples) == 1
    assert "1 of its decided candidates were not kept" in imported.problems[0]


def test_overlapping_regions_give_a_figure_once_and_none_that_they_disagree_on(tmp_path):
    reviewed(tmp_path, "a.svs", [("accept", FOUND[0]), ("accept", FOUND[1])], region="left")
    reviewed(tmp_path, "a.svs", [("accept", FOUND[0]), ("reject", FOUND[1])], region="right")
    imported = import_dataset("reviews", tmp_path / "out", tmp_path / "reviews.csv")
    assert [sample.label for sample in imported.samples] == ["mitosis"]
    assert "disagree" in " ".join(imported.notes)


def test_without_a_decision_it_says_what_to_do(tmp_path):
    reviewed(tmp_path, "a.svs", [])
    with pytest.raises(InputError, match="mitostroma view"):
        import_dataset("reviews", tmp_path / "out", tmp_path / "reviews.csv")
