"""Two tabs on one review: neither may overrule a step of the other's that it has not shown."""

import math

from mitostroma.review.log import Review
from mitostroma.review.steps import Action, Cancel, Decide, Draw, ReviewError, SignOff, Withdraw


def check_no_clash(review: Review, action: Action, *, same_place_um: float) -> None:
    if action.steps_shown is None:
        return
    by_id = {step.id: step for step in review.actions}

    def root(step: Action) -> Action:
        return root(by_id[step.target]) if isinstance(step, Cancel) and step.target in by_id else step

    unseen = [step for step in review.actions[action.steps_shown :] if step.tab != action.tab]
    after = review.with_action(action)
    for step in unseen:
        if isinstance(step, SignOff) and review.digest(step.part) != after.digest(step.part):
            raise ReviewError(f"{step.name} has just signed off in another tab.")
    if isinstance(action, Cancel):  # under a later step, taking one back would not do what it says
        steps = review.in_force()
        unseen += [step for step in steps[steps.index(by_id[action.target]) + 1 :] if root(step) is step]
    for step in unseen:
        if isinstance(action, SignOff) or _is_same_matter(root(action), root(step), same_place_um):
            raise ReviewError("Another tab has changed that in the meantime. Look at it again.")


def _is_same_matter(one: Action, other: Action, same_place_um: float) -> bool:
    if isinstance(one, Decide) and isinstance(other, Decide):
        return math.dist(one.point_um, other.point_um) <= same_place_um
    if isinstance(one, SignOff | Withdraw) and isinstance(other, SignOff | Withdraw):
        return one.part == other.part
    return one.kind == other.kind and not isinstance(one, Draw)  # drawings add up
