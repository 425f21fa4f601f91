"""From findings and a review to every measurement. The threshold, the bed and the review apply here alone."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from scipy.spatial import KDTree

from mitostroma.measure.bed import Bed, area_mm2
from mitostroma.measure.columns import MEASUREMENTS, Measurements, Reason, ratios
from mitostroma.measure.findings import Candidates, Findings
from mitostroma.measure.layout import Layout, Settings, close_invasive
from mitostroma.measure.mitoses import Mitoses, Spot
from mitostroma.measure.notes import explain
from mitostroma.measure.patch_score import call_patch
from mitostroma.measure.score import Cutoffs, distance_to_cutoffs, estimated, stroma_percent
from mitostroma.measure.stroma_field import StromaField
from mitostroma.review.log import Decide, Draw, Offer, Pin, Review
from mitostroma.review.signatures import as_signed, signatures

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
    offer: Spot | None = None  # the one of `spots` that the log does not hold yet

    @property
    def bed(self) -> Bed:
        return self.layout.bed

    @property
    def field(self) -> StromaField | None:
        """A signed percentage may be that of an earlier release's field, which is then not shown."""
        field = self.layout.stroma_field
        return field if field and field.stroma_percent == self.figures.field_stroma_percent else None

    @property
    def notes(self) -> tuple[str, ...]:
        notes = tuple(explain(self.layout, self.figures))
        if self.review.pin_um and not (self.spots and self.spots[0].is_pinned):
            return (*notes, "The pin is ignored: there is too little bed around it.")
        return notes

    @property
    def reason(self) -> Reason | None:
        if not self.layout.has_tumor:
            return "unfamiliar" if self.findings.is_unfamiliar else "no_invasive"
        if self.findings.candidates is None:
            return self.findings.why_no_candidates
        if self.layout.counted is None:
            return "not_searched" if self.layout.unsearched_um else "out_of_focus"
        return self.figures.why_empty

    @property
    def rivals(self) -> list[Spot]:
        """The hot spots whose undecided candidates could still raise the score."""
        return _rivals(self.spots)

    @property
    def cutoffs(self) -> Cutoffs | None:
        if self.chosen is None or self.chosen.score is None:
            return None
        return distance_to_cutoffs(self.chosen.count, self.chosen.area_mm2)

    @property
    def as_detected(self) -> Measurements:
        """The hot spot without any verdict. Its score then estimates what the true mitoses would give."""
        spot, candidates = self.chosen, self.findings.candidates
        if not (candidates and spot and spot.score):
            return self.figures
        scores = estimated(spot.detected, spot.area_mm2, candidates.errors, self.figures.counted_mm2 or 0)
        return self.figures.model_copy(update={"hotspot_count": spot.detected, **scores})


class Measurer:
    """Measures one slide's findings again and again, keeping what a decision does not change."""

    def __init__(self, findings: Findings, settings: Settings) -> None:
        self.findings, self.settings = findings, settings
        found = findings.candidates or NO_CANDIDATES
        self._mitoses = partial(Mitoses, found, KDTree(found.points_um))
        self._tissue_mm2 = area_mm2(findings.labels)
        closing = lru_cache(maxsize=2)(partial(close_invasive, findings, settings))
        self._layout = lru_cache(maxsize=3)(partial(Layout, findings, settings, closing))
        self._turn = threading.Lock()  # GEOS's prepared shapes must not be used by two threads at once

    def measure(self, review: Review) -> Measured:
        """Apply the whole review. The score is that of the mitoses counted, and what is signed stands."""
        with self._turn:
            layout = self._layout(tuple(review.all_of(Draw)))
            decisions = review.all_of(Decide) if self.findings.candidates else []
            mitoses = self._mitoses(decisions, layout.bed, layout.candidates_in_bed)
            spots, offer = self._spots(layout, mitoses, review)
        chosen = _chosen(spots)
        values = self._of_tissue(layout) | _counts(layout, mitoses, chosen)
        signed = as_signed(Measurements.model_validate(values | ratios(values)), review)
        return Measured(self.findings, self.settings, review, layout, mitoses, spots, chosen, signed, offer)

    def automatic(self, drawn: Sequence[Draw] = ()) -> Measured:
        found = self.measure(Review(actions=tuple(drawn)))
        return replace(found, figures=found.as_detected)

    def _spots(self, layout: Layout, mitoses: Mitoses, review: Review) -> tuple[list[Spot], Spot | None]:
        """Return the detector's hot spots, those that the review has led to, and which of them is new."""
        if layout.counted is None:
            return [], None
        judge = partial(Spot, mitoses, area_mm2=self.settings.hotspot_area_mm2, can_score=layout.has_tumor)
        spots = [judge(circle, number) for number, circle in enumerate(layout.circles, 1)]
        # Numbers follow the whole log, so that taking a pin back renames no other hot spot.
        centres_um = dict.fromkeys(
            s.point_um for s in review.actions if isinstance(s, Pin | Offer) and s.point_um
        )
        pins_um = {pin.point_um for pin in review.all_of(Pin)}
        offers_um = {offer.point_um for offer in review.all_of(Offer)}
        for number, centre_um in enumerate(centres_um, len(layout.circles) + 1):
            if centre_um in pins_um | offers_um and (circle := layout.finder.circle_at(*centre_um)):
                spot = judge(circle, number)
                spot.is_pinned = centre_um == review.pin_um
                if spot.is_pinned:
                    spots.insert(0, spot)
                elif centre_um in offers_um or any(mitoses.verdicts[[*spot.candidates, *spot.near_misses]]):
                    spots.append(spot)  # a pin that has moved on takes no work with it
        if not (chosen := _chosen(spots)):
            return [judge(None, 1, area_mm2=layout.counted.area_mm2)], None

        # Once nothing on offer could raise the score, look for any other circle that could.
        signature = signatures(review).get("mitoses")
        is_settled = signature is not None and not signature.lapsed
        if is_settled or spots[0].undecided or _rivals(spots) or chosen.score in (None, 3):
            return spots, None
        needed = chosen.count + (distance_to_cutoffs(chosen.count, chosen.area_mm2).to_higher or 0)
        for circle in layout.finder.busiest(mitoses.points_um[mitoses.counted], at_least=needed):
            offer = judge(circle, len(layout.circles) + len(centres_um) + 1)
            return [*spots, offer], offer
        return spots, None

    def _of_tissue(self, layout: Layout) -> dict[str, object]:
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
        if layout.has_ratio:
            values["stroma_percent"] = stroma_percent(bed.epithelium_mm2, bed.stroma_mm2)
        # A bed without any nucleus was not read, and has no 0 % of TILs.
        if layout.cells.get("nuclei") and self.settings.only != "mitosis":
            values |= layout.cells
        if layout.stroma_field:
            values["field_stroma_percent"] = layout.stroma_field.stroma_percent
        if self.findings.epithelium_probability is not None:
            values["patch_class"], score = call_patch(self.findings.epithelium_probability)
            values["patch_score"] = None if score is None else round(score, 4)
        return values


def _chosen(spots: Sequence[Spot]) -> Spot | None:
    """The highest confirmed count is the result. The first hot spot stands in until one beats it."""
    confirmed = [*spots[:1], *(spot for spot in spots[1:] if spot.is_reviewed)]
    return max(confirmed, key=lambda spot: spot.count, default=None)


def _rivals(spots: Sequence[Spot]) -> list[Spot]:
    score = chosen.score if (chosen := _chosen(spots)) else None
    return [spot for spot in spots if spot.undecided and (spot.score or 0) > (score or 0)]


def _counts(layout: Layout, mitoses: Mitoses, spot: Spot | None) -> dict[str, object]:
    if spot is None or layout.counted is None:
        return {}
    count = int(mitoses.counted.sum())
    values: dict[str, object] = {"mitoses": count, "counted_mm2": layout.counted.area_mm2}
    if layout.counted_cells.get("nuclei"):
        values["counted_tumor_cells"] = layout.counted_cells["tumor_cells"]
    if spot.circle:
        values |= {"hotspot_count": spot.count, "hotspot_mm2": spot.area_mm2, "mitotic_score": spot.score}
    return values


def measure(findings: Findings, review: Review | None = None, settings: Settings | None = None) -> Measured:
    """Return every measurement. Without a review they are the automatic ones."""
    measurer = Measurer(findings, settings or Settings())
    return measurer.automatic() if review is None else measurer.measure(review)
