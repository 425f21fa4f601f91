"""From findings and a review to every figure. The threshold, the bed and the review apply here alone."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
import shapely

from mitostroma.measure.bed import Bed, area_mm2
from mitostroma.measure.columns import MEASUREMENTS, Measurements, Reason, ratios
from mitostroma.measure.estimate import estimated
from mitostroma.measure.findings import Candidates, Findings
from mitostroma.measure.layout import Layout, Settings, close_invasive, lay_out
from mitostroma.measure.mitoses import FigureMatcher, Mitoses, Spot, judge_spot
from mitostroma.measure.notes import explain, why_missing
from mitostroma.measure.patch_score import call_patch
from mitostroma.measure.score import Cutoffs, distance_to_cutoffs, nottingham_grade, stroma_percent
from mitostroma.measure.stroma_field import StromaField
from mitostroma.review import Decide, Draw, Pin, Review, as_signed

NO_CANDIDATES = Candidates(np.empty((0, 2)), np.empty(0, np.float32), None, 1.0, None)


@dataclass(frozen=True)
class Measured:
    findings: Findings
    settings: Settings
    review: Review
    layout: Layout
    mitoses: Mitoses
    spots: list[Spot]  # the first must be reviewed
    chosen: Spot | None
    figures: Measurements

    @property
    def bed(self) -> Bed:
        return self.layout.bed

    @property
    def field(self) -> StromaField | None:
        """A signed percentage may be that of an earlier release's field, which is then not drawn."""
        field = self.layout.stroma_field
        return field if field and field.stroma_percent == self.figures.field_stroma_percent else None

    @property
    def notes(self) -> tuple[str, ...]:
        notes = tuple(explain(self.findings, self.layout, self.figures, self.settings))
        if self.review.pin_um and not (self.spots and self.spots[0].is_pinned):
            return (*notes, "The pin is ignored: there is too little bed around it.")
        return notes

    @property
    def reason(self) -> Reason | None:
        return why_missing(self.findings, self.layout, self.figures, self.settings)

    @property
    def rivals(self) -> list[Spot]:
        """The hot spots whose undecided figures could still raise the score."""
        score = self.chosen.score if self.chosen else None
        return [spot for spot in self.spots if spot.undecided and (spot.score or 0) > (score or 0)]

    @property
    def grade(self) -> int | None:
        entered = self.review.entered
        return nottingham_grade(entered("tubules"), entered("pleomorphism"), self.figures.mitotic_score)

    @property
    def cutoffs(self) -> Cutoffs | None:
        if self.chosen is None or self.chosen.score is None:
            return None
        return distance_to_cutoffs(self.chosen.count, self.chosen.area_mm2)

    def spot_outline_um(self, spot: Spot) -> shapely.Geometry:
        return self.bed.envelope_um if spot.circle is None else self.layout.cut_to_bed(spot.circle)


class Measurer:
    """Measures one slide's findings again and again, keeping what a decision does not change."""

    def __init__(self, findings: Findings, settings: Settings) -> None:
        self.findings, self.settings = findings, settings
        self._matcher = FigureMatcher(findings.candidates or NO_CANDIDATES)
        self._tissue_mm2 = area_mm2(findings.labels)
        closing = lru_cache(maxsize=2)(partial(close_invasive, findings, settings))
        self._layout = lru_cache(maxsize=3)(partial(lay_out, findings, settings, closing))
        self._turn = threading.Lock()  # GEOS's prepared shapes must not be used by two threads at once

    def measure(self, review: Review) -> Measured:
        """Apply the whole review. The score is that of the figures counted, and what is signed stands."""
        with self._turn:
            layout = self._layout(tuple(review.all_of(Draw)))
            decisions = review.all_of(Decide) if self.findings.candidates else []
            mitoses = self._matcher.apply(decisions, layout.bed, layout.candidates_in_bed)
            spots = self._spots(layout, mitoses, review)
        # The highest confirmed count is the result. The first spot stands in until one beats it.
        confirmed = [*spots[:1], *(spot for spot in spots[1:] if spot.is_reviewed)]
        chosen = max(confirmed, key=lambda spot: spot.count, default=None)
        values = self._tissue_figures(layout) | _counts(layout, mitoses, chosen)
        figures = as_signed(Measurements.model_validate(values | ratios(values)), review)
        return Measured(self.findings, self.settings, review, layout, mitoses, spots, chosen, figures)

    def automatic(self, drawn: Sequence[Draw] = ()) -> Measured:
        """Apply no verdict. The score then estimates what the true mitoses would give."""
        found, candidates = self.measure(Review(actions=tuple(drawn))), self.findings.candidates
        if not (candidates and found.chosen and found.chosen.score):
            return found
        scores = estimated(found.chosen.count, found.chosen.area_mm2, candidates.errors)
        return replace(found, figures=found.figures.model_copy(update=scores))

    def _spots(self, layout: Layout, mitoses: Mitoses, review: Review) -> list[Spot]:
        if layout.counted is None:
            return []
        judge, area_mm2 = (
            partial(judge_spot, mitoses, can_score=layout.has_tumor),
            self.settings.hotspot_area_mm2,
        )
        spots = [judge(circle, area_mm2) for circle in layout.circles]
        pins_um = dict.fromkeys(pin.point_um for pin in review.all_of(Pin) if pin.point_um)
        circles = {pin_um: circle for pin_um in pins_um if (circle := layout.circle_at(pin_um, area_mm2))}
        if review.pin_um in circles:
            spots.insert(0, judge(circles.pop(review.pin_um), area_mm2, is_pinned=True))
        # A pin that has moved on must not take a count with it that was confirmed there.
        earlier = [spot for circle in circles.values() if (spot := judge(circle, area_mm2)).is_reviewed]
        best = max(earlier, key=lambda spot: spot.count, default=None)
        if best and all(best.count > spot.count for spot in spots if spot.is_reviewed) and best.count:
            spots.append(best)
        return spots or [judge(None, layout.counted.area_mm2)]

    def _tissue_figures(self, layout: Layout) -> dict[str, object]:
        bed = layout.bed
        values: dict[str, object] = {
            "tissue_mm2": self._tissue_mm2,
            "excluded_mm2": round(sum(self.findings.excluded_mm2.values()), 6),
        }
        if self.findings.is_unfamiliar and not layout.has_tumor:
            return values  # a bed of 0 mm² would be a finding
        values |= {
            "bed_source": layout.bed_source,
            "tumor_bed_mm2": bed.area_mm2,
            "epithelium_mm2": bed.epithelium_mm2,
            "stroma_mm2": bed.stroma_mm2,
        }
        areas_mm2 = {f"{kind.key}_mm2": area_mm2 for kind, area_mm2 in layout.lesion_mm2.items()}
        values |= {name: areas_mm2[name] for name in areas_mm2.keys() & MEASUREMENTS}  # those with a column
        if layout.has_tumor and self.settings.only != "mitosis":
            values["stroma_percent"] = stroma_percent(bed.epithelium_mm2, bed.stroma_mm2)
        # A bed without any nucleus was not read, and has no 0 % of TILs.
        if layout.cells and layout.cells.nuclei and self.settings.only != "mitosis":
            values |= vars(layout.cells)
        if layout.stroma_field:
            values["field_stroma_percent"] = layout.stroma_field.stroma_percent
        if self.findings.epithelium_probability is not None:
            values["patch_class"], score = call_patch(self.findings.epithelium_probability)
            values["patch_score"] = None if score is None else round(score, 4)
        return values


def _counts(layout: Layout, mitoses: Mitoses, chosen: Spot | None) -> dict[str, object]:
    if chosen is None or layout.counted is None:
        return {}
    values: dict[str, object] = {
        "mitoses": int(mitoses.counted.sum()),
        "counted_mm2": layout.counted.area_mm2,
    }
    if layout.counted_cells and layout.counted_cells.nuclei:
        values["counted_tumor_cells"] = layout.counted_cells.tumor_cells
    if chosen.circle:
        values |= {
            "hotspot_count": chosen.count,
            "hotspot_mm2": chosen.area_mm2,
            "mitotic_score": chosen.score,
        }
    return values


def measure(findings: Findings, review: Review | None = None, settings: Settings | None = None) -> Measured:
    """Return every figure. Without a review they are the automatic ones."""
    measurer = Measurer(findings, settings or Settings())
    return measurer.automatic() if review is None else measurer.measure(review)
