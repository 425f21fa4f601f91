"""From findings and a review to every figure. The threshold, the bed and the review apply here alone."""

import threading
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import shapely

from mitostroma import measures
from mitostroma.measures import Bed, Cutoffs, StromaField
from mitostroma.measures.patch_score import call_patch
from mitostroma.results.findings import Candidates, Findings
from mitostroma.results.layout import Closings, Layout, lay_out
from mitostroma.results.mitoses import FigureMatcher, Mitoses, Spot, choose_spot, judge_spot
from mitostroma.results.notes import about_drawn_bed, explain
from mitostroma.results.result import Figures, ReviewedFigures, Settings
from mitostroma.results.review import Decide, Draw, Part, Review
from mitostroma.results.signatures import Signature, signatures

NO_CANDIDATES = Candidates(np.empty((0, 2)), np.empty(0, np.float32), None, 1.0, None)


@dataclass(frozen=True)
class Measurement:
    review: Review
    layout: Layout
    mitoses: Mitoses
    spots: list[Spot]
    chosen: Spot | None
    figures: Figures  # with the whole review applied, signed or not
    notes: tuple[str, ...]
    sign_offs: dict[Part, Signature]

    @property
    def bed(self) -> Bed:
        return self.layout.bed

    @property
    def field(self) -> StromaField | None:
        return self.layout.stroma_field

    @property
    def unanalyzed_mm2(self) -> float:
        return self.layout.unanalyzed_mm2

    @property
    def grade(self) -> int | None:
        entered = self.review.entered
        return measures.nottingham_grade(
            entered("tubules"), entered("pleomorphism"), self.figures.mitotic_score
        )

    @property
    def cutoffs(self) -> Cutoffs | None:
        if self.chosen is None or self.chosen.score is None:
            return None
        return measures.distance_to_cutoffs(self.chosen.count, self.chosen.area_mm2)

    def spot_outline_um(self, spot: Spot) -> shapely.Geometry:
        return self.bed.envelope_um if spot.circle is None else self.layout.cut_to_bed(spot.circle)

    def is_signed(self, part: Part) -> bool:
        return part in self.sign_offs and self.sign_offs[part].lapsed is None

    @property
    def reviewed(self) -> ReviewedFigures:
        figures = self.figures
        names = dict.fromkeys(sign.name for sign in self.sign_offs.values() if not sign.lapsed)
        notes = [
            f"The sign-off of the {part} by {sign.name} has lapsed: {sign.lapsed}."
            for part, sign in self.sign_offs.items()
            if sign.lapsed
        ]
        values: dict[str, object] = {}
        if names:
            values["reviewer"] = "; ".join(names)
            values["tubules"] = self.review.entered("tubules")
            values["pleomorphism"] = self.review.entered("pleomorphism")
            notes += about_drawn_bed(self.layout)
        if self.is_signed("bed"):
            values["reviewed_stroma_percent"] = figures.stroma_percent
            values["reviewed_epithelium_mm2"] = figures.epithelium_mm2
            values["reviewed_stroma_mm2"] = figures.stroma_mm2
            if not measures.has_enough_epithelium(self.bed.epithelium_mm2, self.bed.stroma_mm2):
                notes.append("No reviewed stroma percentage: under 5 % of the reviewed bed is epithelium.")
        if self.is_signed("mitoses"):
            values["reviewed_hotspot_count"] = figures.hotspot_count
            values["reviewed_mitotic_score"] = figures.mitotic_score
            values["grade"] = self.grade
            if figures.hotspot_count is None:
                values["reviewed_field_mitoses"] = figures.mitoses
                values["reviewed_field_mm2"] = figures.tumor_bed_mm2
            if figures.mitotic_score is None:
                notes.append(f"Reviewed mitoses: {figures.mitoses} in {self.bed.area_mm2:.3g} mm², no score.")
        return ReviewedFigures.model_validate({**values, "review_notes": notes})


class Measurer:
    """Measures one slide's findings again and again, keeping what a decision does not change."""

    def __init__(self, findings: Findings, settings: Settings) -> None:
        self.findings, self.settings = findings, settings
        self._matcher = FigureMatcher(findings.candidates or NO_CANDIDATES)
        self._tissue_mm2 = measures.area_mm2(findings.labels)
        closings = Closings(findings.labels, settings)
        self._layout = lru_cache(maxsize=3)(lambda drawn: lay_out(findings, drawn, settings, closings))
        self._turn = threading.Lock()  # GEOS's prepared shapes must not be used by two threads at once

    def measure(self, review: Review) -> Measurement:
        with self._turn:
            return self._measure(review)

    def _measure(self, review: Review) -> Measurement:
        layout = self._layout(tuple(review.all_of(Draw)))
        bed = layout.bed
        has_tumor = measures.has_enough_epithelium(bed.epithelium_mm2, bed.stroma_mm2)
        decisions = review.all_of(Decide) if self.findings.candidates else []
        mitoses = self._matcher.apply(decisions, bed, layout.candidates_in_bed)
        spots = self._spots(layout, mitoses, review, can_score=has_tumor)
        chosen = choose_spot(spots)
        figures = Figures.model_validate(self._tissue_figures(layout) | self._counts(bed, mitoses, chosen))
        notes = list(explain(self.findings, layout, figures, self.settings, has_tumor=has_tumor))
        if review.pin_um and not (chosen and chosen.is_pinned):
            notes.append("The pin is ignored: there is too little bed around it.")
        sign_offs = signatures(review, bed, spots)
        return Measurement(review, layout, mitoses, spots, chosen, figures, tuple(notes), sign_offs)

    def _spots(self, layout: Layout, mitoses: Mitoses, review: Review, *, can_score: bool) -> list[Spot]:
        bed, area_mm2 = layout.bed, self.settings.hotspot_area_mm2
        if self.findings.candidates is None or bed.area_mm2 == 0:
            return []
        if review.pin_um and (pinned := measures.grow_circle(bed, *review.pin_um, area_mm2)):
            return [judge_spot(mitoses, pinned, area_mm2, can_score=can_score, is_pinned=True)]
        spots = [judge_spot(mitoses, circle, area_mm2, can_score=can_score) for circle in layout.circles]
        return spots or [judge_spot(mitoses, None, bed.area_mm2, can_score=False)]

    def _tissue_figures(self, layout: Layout) -> dict[str, object]:
        bed = layout.bed
        values: dict[str, object] = {
            "tissue_mm2": self._tissue_mm2,
            "excluded_mm2": round(sum(self.findings.excluded_mm2.values()), 6),
            "bed_source": layout.bed_source,
            "tumor_bed_mm2": bed.area_mm2,
            "epithelium_mm2": bed.epithelium_mm2,
            "stroma_mm2": bed.stroma_mm2,
        }
        if self.settings.only != "mitosis":
            values["stroma_percent"] = measures.stroma_percent(bed.epithelium_mm2, bed.stroma_mm2)
        if layout.stroma_field:
            values["field_stroma_percent"] = layout.stroma_field.stroma_percent
        if self.findings.epithelium_probability is not None:
            values["patch_class"], score = call_patch(self.findings.epithelium_probability)
            values["patch_score"] = None if score is None else round(score, 4)
        return values

    def _counts(self, bed: Bed, mitoses: Mitoses, chosen: Spot | None) -> dict[str, object]:
        if self.findings.candidates is None or chosen is None:
            return {}
        count, false_per_mm2 = int(mitoses.counted.sum()), self.findings.candidates.false_positives_per_mm2
        values: dict[str, object] = {"mitoses": count, "mitoses_per_mm2": round(count / bed.area_mm2, 3)}
        if chosen.circle:
            values |= {"hotspot_count": chosen.count, "hotspot_mm2": chosen.area_mm2}
            values["mitotic_score"] = chosen.score
        if chosen.score and false_per_mm2 is not None:
            values["mitotic_score_low"] = measures.low_score(
                chosen.count, chosen.area_mm2, bed_mm2=bed.area_mm2, false_per_mm2=false_per_mm2
            )
        return values


def measure(
    findings: Findings, review: Review | None = None, settings: Settings | None = None
) -> Measurement:
    """Return every figure. Without a review they are the automatic ones."""
    return Measurer(findings, settings or Settings()).measure(review or Review())
