"""Whether fine-tuning helped: the starting model and the new one on the same val images."""

from collections.abc import Iterator
from itertools import tee

from mitostroma.evaluation import Predictor, evaluate
from mitostroma.evaluation.predictor import kind_of
from mitostroma.evaluation.table import HEADLINES, TITLES, describe
from mitostroma.models.folder import Model
from mitostroma.training.run import Run

TIME_SHARE = 0.12  # of --minutes
FEWEST_STEPS = 30  # fewer leave a network as it was
NOTABLE = 0.005  # a smaller change of accuracy or F1 is none
LOWER_IS_BETTER = ("kept_normal", "kept_benign", "kept_in_situ")
ONE_SIDED = ("precision", "recall")  # each rises at the other's cost, so F1 decides where there is one


def judge_fine_tuning(run: Run, start: Model, tuned: Model) -> Iterator[str]:
    """Yield a line for each measurement, and last the verdict."""
    labelled = [sample for sample in run.split("val") if kind_of(tuned.card.task, sample)]
    # The starting model gets the images for which the new one had time.
    timed, again = tee(run.each("Comparing on val", labelled, share=0.45, at_least=2))
    after = {(row.cohort, row.kind): row for row in evaluate(Predictor(tuned, alone=True), timed)}
    gains, beyond_chance = [], [0.0]
    for old in evaluate(Predictor(start, alone=True), again):
        new = after[old.cohort, old.kind]
        for name, change in new.difference_from(old, HEADLINES[old.kind]).items():
            values = f"{old.values[name]:.3f} before, {new.values[name]:.3f} after"
            yield f"{old.cohort} val, {TITLES[name]}: {values}; difference {describe(change)}"
            if name not in ONE_SIDED or old.kind == "figures":
                gains.append(-change.value if name in LOWER_IS_BETTER else change.value)
                if change.low is None or not change.low <= 0 <= (change.high or 0):
                    beyond_chance.append(gains[-1])
    if (steps := min(run.steps_done.values(), default=0)) < FEWEST_STEPS:
        yield f"Nothing was learnt: it took only {steps} steps. Give more --minutes or more fine_tune_steps."
    elif not gains:
        yield "Whether it helped is not known: no val row has labels for it. Give some cases the split val."
    elif sum(gains) / len(gains) < -NOTABLE and min(beyond_chance) < 0:
        yield "The new model is worse on val. Keep the starting model, or label more cases."
    elif sum(gains) / len(gains) <= NOTABLE:
        yield "The new model is no better on val. Keep the starting model, or label more cases."
    elif max(beyond_chance) == 0:
        yield "The new model's gain on val may be chance. Label more cases for val."
    else:
        yield "The new model is better on val. Confirm that on your test cases with evaluate."
