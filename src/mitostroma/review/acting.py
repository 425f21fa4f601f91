"""Taking one more step in a review: what is refused, what changes nothing, and what a sign-off records."""

import numpy as np

from mitostroma.measure.columns import Part
from mitostroma.measure.measurer import Measured, Measurer
from mitostroma.measure.mitoses import Mitoses
from mitostroma.review.log import Action, Cancel, Decide, Offer, Pin, Review, ReviewError, Seen, SignOff
from mitostroma.review.signatures import signatures

ONE_CELL_UM = 15.0  # the two halves of a telophase lie this far apart


def take_action(measurer: Measurer, review: Review, action: Action, analysis_id: str) -> Measured:
    """Measure `review` with one more action. One that changes nothing is not logged, and lapses nothing."""
    before = measurer.measure(review)
    if review.is_repeat(action):
        return before
    if isinstance(action, Decide | Pin) and measurer.findings.candidates is None:
        raise ReviewError("Mitoses were not searched for on this slide. Analyze it again with them.")
    if isinstance(action, Decide):
        action = _once_per_cell(action, before.mitoses)
    elif isinstance(action, SignOff):
        if obstacle := action.part != "slide" and why_not_signable(action.part, before):
            raise ReviewError(obstacle)
        action = with_what_is_seen(action, before, analysis_id)
    elif isinstance(action, Cancel) and all(step.id != action.target for step in review.in_force()):
        raise ReviewError("That has been taken back already.")
    after = measurer.measure(_with_offer(before, action).with_action(action))
    if isinstance(action, Pin) and action.point_um and not (after.spots and after.spots[0].is_pinned):
        area_mm2 = measurer.settings.hotspot_area_mm2
        raise ReviewError(
            f"There are not {area_mm2:g} mm² of bed within 2.5 mm of that point. Pin it elsewhere."
        )
    if isinstance(action, Decide) and np.array_equal(after.mitoses.verdicts, before.mitoses.verdicts):
        return before
    review.check_no_clash(action)
    return after


def with_what_is_seen(sign_off: SignOff, shown: Measured, analysis_id: str) -> SignOff:
    review, has_grade = shown.review, sign_off.part == "mitoses"
    notes = list(shown.notes)
    if has_grade and shown.chosen and shown.chosen.is_pinned:
        notes.append("The reviewed hot spot was placed by the reader.")
    if has_grade and shown.rivals:  # only the first release let this be signed
        notes.append("Signed while another hot spot, which could raise the score, was undecided.")
    seen = Seen(
        analysis=analysis_id,
        steps=review.digest(sign_off.part),
        figures=shown.figures,
        has_tumor=shown.layout.has_tumor,
        awaits_search=shown.layout.unsearched_um is not None,
        tubules=review.entered("tubules") if has_grade else None,
        pleomorphism=review.entered("pleomorphism") if has_grade else None,
        notes=() if sign_off.verdict else tuple(notes),
    )
    return sign_off.model_copy(update={"seen": seen})


def _with_offer(shown: Measured, action: Action) -> Review:
    """Log the new hot spot before a verdict in it could move it, or a pin could take its number."""
    circle = shown.offer and shown.offer.circle
    if not circle or not isinstance(action, Decide | Pin | SignOff):
        return shown.review
    if isinstance(action, Decide) and not circle.holds(np.array([action.point_um]))[0]:
        return shown.review
    return shown.review.with_action(Offer(point_um=(circle.x_um, circle.y_um), tab=action.tab))


def _once_per_cell(decision: Decide, mitoses: Mitoses) -> Decide:
    """A click beside a counted mitosis means that one."""
    distances_um = np.hypot(*(mitoses.points_um - decision.point_um).T)
    near = np.flatnonzero(mitoses.counted & (distances_um <= ONE_CELL_UM))
    if len(near) == 0:
        return decision
    nearest = near[distances_um[near].argmin()]
    if decision.kind == "add":
        return decision.model_copy(update={"point_um": tuple(mitoses.points_um[nearest].tolist())})
    is_beside_added = mitoses.verdicts[nearest] == "added" and nearest != distances_um.argmin()
    if decision.kind == "accept" and is_beside_added:
        raise ReviewError("This cell is counted already, by the mitosis that you added beside it.")
    return decision


def why_not_signable(part: Part, shown: Measured) -> str | None:
    if (concluded := signatures(shown.review).get("slide")) and not concluded.lapsed:
        return "The slide is closed with a verdict. Withdraw that first."
    if shown.reason == "unfamiliar":  # an empty bed that is signed would say that there is no tumor
        return "Draw its bed, or close it with a verdict."
    if part == "bed":
        return None
    if not shown.spots:
        return "The bed is empty, or has not been searched."
    if undecided := shown.spots[0].undecided:
        return f"Candidates still undecided: {undecided}."
    return next((f"Hot spot {rival.number} could raise the score." for rival in shown.rivals), None)
