"""`report.html`: one page that needs no other file, no script and no network."""

import math
from itertools import accumulate

import numpy as np

from mitostroma.measure.measurer import Measured
from mitostroma.measure.score import highest_counts
from mitostroma.report.overview import OverviewMarks
from mitostroma.report.patch_scores import patch_figures
from mitostroma.report.templating import TEMPLATES
from mitostroma.results.crops import OVERVIEW, candidate_crops
from mitostroma.results.result import Result
from mitostroma.review.log import Draw, Review
from mitostroma.review.signatures import signatures

MAX_GALLERY = 200
PRINTED_NOTE_LINES, LETTERS_PER_LINE = 10, 125  # what one sheet of A4 has room for


def render_page(result: Result, review: Review, shown: Measured, *, stamp: str) -> str:
    """`shown` is what is signed of `review`, and otherwise automatic."""
    assert result.overview_bounds_um is not None
    probability = shown.findings.epithelium_probability
    notes = list(dict.fromkeys([*result.review.notes, *(() if result.review.verdict else shown.notes)]))
    lines = accumulate(math.ceil(len(note) / LETTERS_PER_LINE) for note in notes)
    return TEMPLATES.get_template("report/templates/report.html").render(
        stamp=stamp,
        result=result,
        signatures=signatures(review),
        measured=shown,
        limits=highest_counts(result.run.settings.hotspot_area_mm2),
        is_corrected=bool(shown.review.all_of(Draw)),
        notes=notes,
        printed_notes=sum(count <= PRINTED_NOTE_LINES for count in lines),
        overview=OverviewMarks(shown, result.overview_bounds_um),
        overview_jpeg=(result.files / OVERVIEW).read_bytes(),
        gallery=_gallery(result, shown),
        patches=None if probability is None else patch_figures(probability),
    )


def _gallery(result: Result, measured: Measured) -> list[tuple[bytes | None, str, str]]:
    """Return the picture, the caption and the position of each mitosis that is counted in the hot spot."""
    spot, mitoses = measured.chosen, measured.mitoses
    if spot is None:
        return []
    shown = np.append(spot.candidates, spot.near_misses)
    shown = shown[mitoses.counted[shown]][:MAX_GALLERY]
    tiles = []
    for index, jpeg in zip(shown, candidate_crops(result.files, mitoses.points_um[shown]), strict=True):
        x, y = mitoses.points_um[index] / result.run.mpp
        caption = str(mitoses.verdicts[index]) or f"Confidence {mitoses.scores[index]:.2f}"
        tiles.append((jpeg, caption, f"{x:.0f}, {y:.0f}"))
    return tiles
