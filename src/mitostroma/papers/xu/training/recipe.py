"""One recipe for all nine methods. A method's name is its three choices: features-regions-classifier."""

import statistics

import numpy as np
from pydantic import JsonValue, ValidationError
from torch import nn

from mitostroma.errors import UsageError
from mitostroma.models.card import Card, Figure
from mitostroma.models.folder import Model
from mitostroma.papers.xu.design import Design
from mitostroma.papers.xu.features import describe, variance_edges
from mitostroma.papers.xu.segmenter import CLASSES, RegionSegmenter
from mitostroma.papers.xu.training.examples import VAL_REGIONS, SubImages, collect, usable_samples
from mitostroma.papers.xu.training.learning import Lesson
from mitostroma.papers.xu.training.network import FEATURE_COUNT, INPUT_SHAPE
from mitostroma.papers.xu.training.settings import XuSettings
from mitostroma.papers.xu.training.svm import train_svm
from mitostroma.strict import describe_faults
from mitostroma.training.export import export
from mitostroma.training.run import Run

PAPER_MPP = 0.5  # 20×
WINDOW_PX, PATCH_WINDOW_PX = 50, 80
SUPERPIXEL_PX = 57  # 250 to an image of 1128×720, about what the paper's Table 2 implies
TILE_PX = 1200  # holds such an image whole


def train(run: Run, settings: XuSettings) -> Card:
    run.deadline = run.deadline.share(0.93)  # the rest is for the measurements, the curves and the card
    card, examples, val = prepare(run, settings)
    model, record = Model(run.out, card, ""), dict[str, JsonValue]()
    design, network, path = model.parameters(Design), None, run.out / "classifier.onnx"
    if design.features == "dcnn":
        layers, softmax, record = Lesson(run, settings, examples, val).train_network()
        export(layers, run.out / "features.onnx", INPUT_SHAPE)
        network = model.graph("features")
    if design.classifier == "smc":
        export(nn.Sequential(softmax, nn.Softmax(dim=1)), path, (1, FEATURE_COUNT))
    else:
        examples = examples[: settings.svm_regions]
        record |= train_svm(run, settings, examples, describe(examples.images, design, network), path)
    measured = _val_accuracies(run, model, val) if val else []
    return card.model_copy(update={"training_settings": record, "figures": measured})


def prepare(run: Run, settings: XuSettings) -> tuple[Card, SubImages, SubImages | None]:
    """Choose the task by the labels that there are, and cut the examples of train and of val."""
    run.samples = usable_samples(run, takes_labels="-sw-" in run.method)
    for_patches = run.split("train")[0].mask is None
    design = _design(run.method, settings, for_patches=for_patches)
    mpp = settings.mpp or max(statistics.median(sample.mpp for sample in run.split("train")), PAPER_MPP)
    limit = settings.network_regions if design.features == "dcnn" else settings.svm_regions
    examples = collect(run, "train", design, mpp, limit=limit, share=0.3)
    examples.check_classes(min_cases=2 if design.classifier == "svm" else 1)
    val = collect(run, "val", design, mpp, limit=VAL_REGIONS, share=0.08) if run.split("val") else None
    if examples.are_grey:
        design, val = design.model_copy(update={"grey": True}), val and val.greyed(every=1)
    elif for_patches:  # so that a classifier of colored patches can read grey ones too
        examples = examples.greyed(every=4)
    if design.features == "lbp":
        design = design.model_copy(update={"variance_edges": variance_edges(examples.images[:500])})
    return _card(run, design, mpp, for_patches=for_patches), examples, val


def _design(method: str, settings: XuSettings, *, for_patches: bool) -> Design:
    choices = dict(zip(("features", "regions", "classifier"), method.split("-"), strict=True))
    window_px = PATCH_WINDOW_PX if for_patches else WINDOW_PX
    size_px = settings.size_px or (window_px if choices["regions"] == "sw" else SUPERPIXEL_PX)
    overlap = settings.overlap or ("mean" if for_patches else "most-confident")
    sizes = {"size_px": size_px, "step_px": settings.step_px or size_px // 2}
    try:
        return Design.model_validate({**choices, **sizes, "overlap": overlap})
    except ValidationError as error:
        raise UsageError(f"Correct the settings file: {describe_faults(error)}") from error


def _card(run: Run, design: Design, mpp: float, *, for_patches: bool) -> Card:
    # The network sees its regions shrunk, so a scan that is coarser by that much loses nothing.
    seen_mpp = mpp * max(design.size_px / design.sub_image_px, 1)
    return Card(
        name=run.out.resolve().name,
        description=f"Epithelium and stroma by {run.method}, after Xu et al., Neurocomputing 2016.",
        task="patch" if for_patches else "tissue",
        runner="xu2016",
        parameters=design.model_dump(),
        mpp=mpp,
        max_mpp=round(1.3 * seen_mpp, 3),
        # Both are whole steps, so that the windows of neighbouring tiles lie on one grid.
        tile_px=TILE_PX + -TILE_PX % design.step_px,
        margin_px=design.size_px,
        stain="any" if for_patches or design.grey else "H&E",
        classes=CLASSES,
        limits=[
            "Finds epithelium: it cannot tell invasive from in-situ or normal.",
            "Knows two classes only, so it calls fat, necrosis and mucin epithelium or stroma.",
        ],
    )


def _val_accuracies(run: Run, model: Model, val: SubImages) -> list[Figure]:
    right = (RegionSegmenter(model, "cpu").classify(val.images) < 0.5) == val.classes
    cohort_of_case = {sample.case: sample.cohort for sample in run.split("val")}
    cohorts = np.array([cohort_of_case[case] for case in val.cases])
    shares = {name: round(right[cohorts == name].mean(), 4) for name in np.unique(cohorts).tolist()}
    return [Figure(name="region_accuracy", cohort=name, split="val", value=shares[name]) for name in shares]
