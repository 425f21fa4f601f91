"""Taking one more step in a review: what is refused, what changes nothing, and what a sign-off records."""

import numpy as np

from mitostroma.measure.measurer import Measured, Measurer
from mitostroma.measure.mitoses import SAME_FIGURE_UM, Mitoses
from mitostroma.measure.notes import about_review
from mitostroma.review import Action, Cancel, Decide, Enter, Pin, Review, ReviewError, SignOff, Withdraw
from mitostroma.review.clashes import check_no_clash
from mitostroma.review.signatures import signatures
from mitostroma.review.steps import Seen

ONE_CELL_UM = 15.0  # the two halves of a telophase lie this far apart


def take_action(measurer: Measurer, review: Review, action: Action, analysis_id: str) -> Measured:
    """Measure `review` with one more action. One that changes nothing is not logged, and lapses nothing."""
    before = measurer.measure(review)
    if _is_repeat(review, action):
        return before
    if isinstance(action, Decide | Pin) and measurer.findings.candidates is None:
        raise ReviewError("Mitoses were not searched for on this slide. Analyze it again with them.")
    if isinstance(action, Decide):
        action = _once_per_cell(action, before.mitoses)
    elif isinstance(action, SignOff):
        _check_ready(action, before)
        action = with_what_is_seen(action, before, analysis_id)
    elif isinstance(action, Cancel) and all(step.id != action.target for step in review.in_force()):
        raise ReviewError("That has been taken back already.")
    after = measurer.measure(review.with_action(action))
    if isinstance(action, Pin) and action.point_um and not (after.spots and after.spots[0].is_pinned):
        area_mm2 = measurer.settings.hotspot_area_mm2
        raise ReviewError(
            f"There are not {area_mm2:g} mm² of bed within 2.5 mm of that point. Pin it elsewhere."
        )
    if isinstance(action, Decide) and np.array_equal(after.mitoses.verdicts, before.mitoses.verdicts):
        return before
    check_no_clash(review, action, same_figure_um=SAME_FIGURE_UM)
    return after


def with_what_is_seen(sign_off: SignOff, shown: Measured, analysis_id: str) -> SignOff:
    review, has_grade = shown.review, sign_off.part == "mitoses"
    seen = Seen(
        analysis=analysis_id,
        steps=review.digest(sign_off.part),
        figures=shown.figures,
        has_tumor=shown.layout.has_tumor,
        tubules=review.entered("tubules") if has_grade else None,
        pleomorphism=review.entered("pleomorphism") if has_grade else None,
        notes=tuple(about_review(sign_off.part, shown.layout, shown.figures, shown.chosen, shown.rivals)),
    )
    return sign_off.model_copy(update={"seen": seen})


def _is_repeat(review: Review, action: Action) -> bool:
    if any(step.id == action.id for step in review.actions):  # sent twice
        return True
    if isinstance(action, Enter):
        return review.entered(action.kind) == action.points
    if isinstance(action, Pin):
        return review.pin_um == action.point_um
    return isinstance(action, Withdraw) and action.part not in review.sign_offs()


def _once_per_cell(decision: Decide, mitoses: Mitoses) -> Decide:
    """A click beside a counted figure means that figure."""
    distances_um = np.hypot(*(mitoses.points_um - decision.point_um).T)
    near = np.flatnonzero(mitoses.counted & (distances_um <= ONE_CELL_UM))
    if len(near) == 0:
        return decision
    nearest = near[distances_um[near].argmin()]
    if decision.kind == "add":
        return decision.model_copy(update={"point_um": tuple(mitoses.points_um[nearest].tolist())})
    if (
        decision.kind == "accept"
        and mitoses.verdicts[nearest] == "added"
        and nearest != distances_um.argmin()
    ):
        raise ReviewError("This cell is counted already, by the figure that you added beside it.")
    return decision


def _check_ready(sign_off: SignOff, shown: Measured) -> None:
    if sign_off.part == "slide":
        return
    if (concluded := signatures(shown.review).get("slide")) and not concluded.lapsed:
        raise ReviewError("The slide is closed with a verdict. Withdraw that first.")
    if shown.reason == "unfamiliar":  # an empty bed that is signed would say that there is no tumor
        raise ReviewError("The models cannot read this slide. Draw its bed, or close it with a verdict.")
    if sign_off.part == "bed":
        return
    if not shown.spots:
        raise ReviewError("There are no mitoses to sign off: none were searched for, or the bed is empty.")
    if undecided := shown.spots[0].undecided:
        raise ReviewError(f"Accept or reject every figure first. Still undecided: {undecided}.")
    if shown.rivals:
        raise ReviewError(
            f"Another hot spot could raise the score. Still undecided there: {shown.rivals[0].undecided}."
        )
