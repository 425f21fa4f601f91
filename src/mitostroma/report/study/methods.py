"""A methods paragraph that says what was run on these slides, and nothing that was not."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from mitostroma.measure.columns import LYMPHOCYTE_UM2
from mitostroma.measure.score import CUTOFFS_PER_MM2
from mitostroma.report.study.agreement import Comparison
from mitostroma.results.result import Result

_ELSTON = (
    "Elston CW, Ellis IO. Pathological prognostic factors in breast cancer. I. The value of histological "
    "grade in breast cancer: experience from a large study with long-term follow-up. "
    "Histopathology 1991;19:403–410."
)
_VAN_PELT = (
    "van Pelt GW, Kjær-Frifeldt S, van Krieken JHJM, et al. Scoring the tumor-stroma ratio in colon cancer: "
    "procedure and recommendations. Virchows Arch 2018;473:405–412."
)
_SALGADO = (
    "Salgado R, Denkert C, Demaria S, et al. The evaluation of tumor-infiltrating lymphocytes (TILs) in "
    "breast cancer: recommendations by an International TILs Working Group 2014. Ann Oncol 2015;26:259–271."
)
_SHROUT = (
    "Shrout PE, Fleiss JL. Intraclass correlations: uses in assessing rater reliability. "
    "Psychol Bull 1979;86:420–428."
)
_BLAND = (
    "Bland JM, Altman DG. Statistical methods for assessing agreement between two methods of clinical "
    "measurement. Lancet 1986;327:307–310."
)
_FLEISS = (
    "Fleiss JL, Cohen J, Everitt BS. Large sample standard errors of kappa and weighted kappa. "
    "Psychol Bull 1969;72:323–327."
)


@dataclass
class Methods:
    sentences: list[str] = field(default_factory=list)
    references: list[str] = field(default_factory=list)

    def say(self, sentence: str, *references: str) -> None:
        self.references += references
        numbers = ", ".join(str(self.references.index(each) + 1) for each in references)
        self.sentences.append(f"{sentence} [{numbers}]." if numbers else f"{sentence}.")


def describe_methods(results: Sequence[Result], comparisons: Sequence[Comparison], readers: int) -> Methods:
    methods = Methods()
    if analyzed := [result for result in results if result.status == "ok"]:
        _program(methods, analyzed)
        _bed(methods, analyzed)
        _figures(methods, analyzed)
    if readers:
        methods.say(
            f"Results were reviewed by {'one reader' if readers == 1 else f'{readers} readers'} in the "
            "program's viewer, starting from its outlines and candidate figures"
        )
    if any(not comparison.scale.is_ordinal for comparison in comparisons):
        methods.say(
            "Agreement on continuous figures is given as the intraclass correlation ICC(2,1), for absolute "
            "agreement of single raters, and as the mean difference with its 95 % limits of agreement",
            *(_SHROUT, _BLAND),
        )
    if any(comparison.scale.is_ordinal for comparison in comparisons):
        methods.say("Agreement on scores is given as Cohen's kappa with quadratic weights", _FLEISS)
    if comparisons:
        methods.say("Intervals are 95 % confidence intervals")
    return methods


def _program(methods: Methods, results: Sequence[Result]) -> None:
    runs = [result.run for result in results]
    scales = sorted(run.mpp for run in runs)
    scale = " to ".join(dict.fromkeys(f"{mpp:.2f}" for mpp in (scales[0], scales[-1])))
    models = _listed(
        f"the {model.task} model '{model.name}' (SHA-256 {model.sha256[:8]}"
        + (f", threshold {model.threshold:.3g})" if model.threshold else ")")
        for run in runs
        for model in run.models
    )
    versions = _listed(sorted({run.program_version for run in runs}))
    methods.say(f"Images of {scale} µm/px were analyzed with mitostroma {versions}, using {models}")


def _bed(methods: Methods, results: Sequence[Result]) -> None:
    def sources(*names: str) -> list[Result]:
        return [result for result in results if result.bed_source in names]

    found = sources("automatic", "whole image")
    judged = sum(any(model.task == "lesion" for model in result.run.models) for result in found)
    gaps = _listed((f"{result.run.settings.bed_gap_um / 1000:g}" for result in sources("automatic")), "or")
    envelopes = {
        "automatic": f"an automatic outline that bridges gaps of up to {gaps} mm between tumor nests",
        "whole image": "the whole of a small image or core",
        "roi": "a region supplied with the slide",
    }
    used = [f"{text} (n = {len(sources(name))})" for name, text in envelopes.items() if sources(name)]
    if used:
        methods.say(f"The tumor bed was the epithelium and stroma within {_listed(used, 'or')}")
    if judged:
        methods.say(
            "Regions that the lesion model took for in-situ carcinoma or benign tissue were left out of "
            + (
                "the beds that the program outlined"
                if judged == len(found)
                else f"{judged} of the {len(found)} beds that the program outlined"
            )
        )
    elif found:
        methods.say("In-situ and benign epithelium were not told from invasive carcinoma")
    if any(result.core and result.case for result in results):
        methods.say("Microarray cores were assigned to cases by the array's map")


def _figures(methods: Methods, results: Sequence[Result]) -> None:
    def has(figure: str) -> bool:
        return any(getattr(result, figure) is not None for result in results)

    if has("stroma_percent"):
        methods.say(
            "The stroma share is the area of stroma over that of stroma and epithelium in the bed, "
            "without fat, necrosis, mucin and lumina, summed over a case's slides or cores"
        )
    if has("field_stroma_percent"):
        methods.say(
            "The field stroma share is the same in the most stroma-rich field of 3.1 mm² with tumor on all "
            "sides, after the visual protocol",
            _VAN_PELT,
        )
    if has("til_percent"):
        methods.say(
            "Stromal tumor-infiltrating lymphocytes are the share of the bed's stroma that detected "
            f"lymphocytes cover, at an assumed {LYMPHOCYTE_UM2:g} µm² each",
            _SALGADO,
        )
    if has("tumor_cell_percent"):
        methods.say("The tumor cell share is the share of the bed's nuclei that were classed as epithelial")
    if has("mitotic_index"):
        methods.say(
            "The mitotic index is the number of detected mitoses per 1,000 epithelial nuclei in the bed"
        )
    if has("mitoses"):
        areas = _listed(
            (f"{r.run.settings.hotspot_area_mm2:g}" for r in results if r.mitoses is not None), "or"
        )
        low, high = map(float, CUTOFFS_PER_MM2)
        methods.say(
            f"Mitotic figures were detected throughout the bed. The hot spot is the {areas} mm² of bed "
            "with the most figures among a case's slides; smaller images or cores of a case were pooled"
        )
        methods.say(
            f"The mitotic score is that of the Nottingham system, with upper limits of {low:g} and {high:g} "
            "figures per mm² for scores 1 and 2",
            _ELSTON,
        )
    if has("mitotic_score_high"):
        methods.say(
            "The automatic score allows for the detector's false and missed figures, and was left open where "
            "its 80 % interval ran from 1 to 3"
        )


def _listed(items: Iterable[str], conjunction: str = "and") -> str:
    *others, last = list(dict.fromkeys(items)) or [""]
    return f"{', '.join(others)} {conjunction} {last}" if others else last
