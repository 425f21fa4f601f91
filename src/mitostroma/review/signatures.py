"""What stands signed, from the log alone: only the reader's own steps can make a sign-off lapse."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from pydantic import Field

from mitostroma.measure.columns import MEASUREMENTS, Measurements, Part, Reason
from mitostroma.measure.score import nottingham_grade
from mitostroma.review.log import Points, Review, Signable, SignOff, Verdict
from mitostroma.strict import Strict

Stage = Literal["lapsed", "started", "unreviewed", "reviewed"]
VERDICTS: dict[Verdict, str] = {"no_invasive": "No invasive tumor", "not_assessable": "Not assessable"}


class Signature(NamedTuple):
    step: SignOff
    lapsed: str | None  # why it no longer holds


class Reviewed(Strict):
    """A result's state of review, and the measurements under the sign-offs that hold."""

    stage: Stage = "unreviewed"
    unsigned: tuple[Part, ...] = ()  # what is left to sign
    reviewer: str | None = None
    signed: dict[Part, Measurements] = Field({})  # as they were when that part was signed
    has_tumor: bool = False  # in the signed bed
    verdict: Verdict | None = None  # then no part has measurements
    tubules: Points | None = None
    pleomorphism: Points | None = None
    is_of_earlier_analysis: bool = False
    notes: tuple[str, ...] = ()

    @property
    def review_state(self) -> str:
        """For the tables, which only a sign-off changes: a review that has merely begun is `unreviewed`."""
        if self.stage == "started":
            return "partial" if self.signed else "unreviewed"
        return self.stage

    @property
    def grade(self) -> int | None:
        score = self.signed["mitoses"].mitotic_score if "mitoses" in self.signed else None
        return nottingham_grade(self.tubules, self.pleomorphism, score)


def signatures(review: Review) -> dict[Signable, Signature]:
    return {part: Signature(step, _why_lapsed(review, step)) for part, step in review.sign_offs().items()}


def as_signed(measured: Measurements, review: Review) -> Measurements:
    """Put in the measurements of each part whose sign-off holds, whatever a later release would measure."""
    for part, sign in signatures(review).items():
        if (seen := sign.step.seen) and not sign.lapsed:
            signed = {name: value for name, value in seen.figures if MEASUREMENTS[name].part == part}
            measured = measured.model_copy(update=signed)
    return measured


def what_stands(review: Review, automatic: Measurements, analysis_id: str) -> Reviewed:
    """Take the measurements and the id of the result's latest analysis."""
    signs = signatures(review)
    if "slide" in signs and not signs["slide"].lapsed:
        signs = {"slide": signs["slide"]}
    holding = [sign.step for sign in signs.values() if not sign.lapsed]
    seen = {step.part: step.seen for step in holding if step.seen}
    signed = {part: shown.figures for part, shown in seen.items() if part != "slide"}
    verdict = next((step.verdict for step in holding if step.verdict), None)
    awaits_search = "bed" in seen and seen["bed"].awaits_search
    has_count = awaits_search or signed.get("bed", automatic).mitoses is not None
    needed: tuple[Part, ...] = ("bed", "mitoses") if has_count else ("bed",)
    unsigned = () if verdict else tuple(part for part in needed if part not in signed)

    latest = seen.get("mitoses") or seen.get("bed")
    notes = list(latest.notes if latest else ())
    for part, sign in signs.items():
        if sign.lapsed and unsigned:
            notes.append(f"The sign-off of the {part} by {sign.step.name} has lapsed: {sign.lapsed}.")
        elif verdict:
            notes.append(": ".join(filter(None, [VERDICTS[verdict], sign.step.reason.rstrip(".")])) + ".")
    if is_earlier := any(shown.analysis != analysis_id for shown in seen.values()):
        notes.append(
            "Signed on an earlier analysis: the reviewed columns, the report and the GeoJSON files stay as "
            "signed until the new one is opened in the viewer."
        )
    stage: Stage = "lapsed" if len(holding) < len(signs) else "started" if review.in_force() else "unreviewed"
    names = [step.name for step in sorted(holding, key=lambda step: step.part)]
    return Reviewed(
        stage=stage if unsigned else "reviewed",
        unsigned=unsigned,
        reviewer="; ".join(dict.fromkeys(names)) or None,
        signed=signed,
        has_tumor=bool(latest and latest.has_tumor),
        verdict=verdict,
        tubules=latest.tubules if latest else None,
        pleomorphism=latest.pleomorphism if latest else None,
        is_of_earlier_analysis=is_earlier,
        notes=tuple(notes),
    )


def reason_after(automatic: Reason | None, signed: Mapping[Part, Measurements]) -> Reason | None:
    """Take the parts of a tumor that are signed. A reason goes once they hold what it says is missing."""
    bed, count = signed.get("bed"), signed.get("mitoses")
    is_outdated = (
        automatic in ("unfamiliar", "no_invasive")
        or (automatic == "no_field" and bed and bed.field_stroma_percent is not None)
        or (automatic != "no_field" and count and count.mitotic_score)
    )
    return latest.why_empty if is_outdated and (latest := count or bed) else automatic


def _why_lapsed(review: Review, step: SignOff) -> str | None:
    if step.seen and step.seen.steps == review.digest(step.part):
        return None
    if review.is_opened_since(step):
        return "a later analysis was opened"
    return "the bed has changed" if step.part == "bed" else "the bed, a verdict or an entry has changed"
