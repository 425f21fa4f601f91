"""The U-Net on patches, and its masks beside SLIC's on drawn outlines."""

from collections import defaultdict
from collections.abc import Callable

import cv2
import numpy as np
import shapely
from classification import COLUMNS, confusion, confusion_cells
from numpy.typing import NDArray
from pictures import draw_gallery
from scipy.special import expit
from study import Study, in_split, samples_of, shuffled, table, with_interval
from superpixels import slic_mask

from mitostroma.evaluation.metrics import estimate, ratio
from mitostroma.evaluation.tally import MATCH_UM, Tally
from mitostroma.models.cascade import Logits
from mitostroma.papers.jimenez.alexnet import PATCH_PX as CELL_PX
from mitostroma.papers.jimenez.candidates import PAPER_MPP
from mitostroma.papers.jimenez.training.fields import derive_masks
from mitostroma.papers.jimenez.training.patches import Patches, lookalikes, mitoses
from mitostroma.papers.jimenez.training.unet import IMAGE_PX as PATCH_PX
from mitostroma.papers.jimenez.training.unet import SCORE_BLUR_UM, UNetSettings, fit_unet, true_maps
from mitostroma.papers.jimenez.unet import UNetParameters, find_mitoses, unet_input
from mitostroma.training.curves import save_curves
from mitostroma.training.loop import predictor
from mitostroma.training.store import Pixels

Maps = NDArray[np.float32]  # (count, 2, PATCH_PX, PATCH_PX) at PAPER_MPP
Masks = NDArray[np.bool_]
Segment = Callable[[Patches], Maps]

PAPER_TEST_MITOSES, PAPER_TEST_OTHERS, PAPER_MITOSES = 197, 701, 1273  # its §3.4
PAPER_ROW = ["The paper", "its test", "97.73", "–", "–", "–", "0.58", "–", "–"]  # its Table 6
PAPER_SETTINGS = UNetSettings(
    mpp=PAPER_MPP,
    batch_norm=False,
    batch=1,
    mosaic=1,
    searches=0,
    steps=4000,
    learning_rate=0.001,
    readings=10,
    patience=5,
    shift_px=0,
    mirror=False,
    color_jitter=0,
    zoom_jitter=0,
    focus_jitter=0,
)
BATCH_NORM = {"batch_norm": True, "batch": 4, "steps": 1500, "learning_rate": 0.004}
FIT_EXAMPLES = 200  # training patches that show how well a network fits them
SLIC_EXAMPLES = 60  # training patches on which the superpixels' size is chosen
CENTRE_PX = np.full((1, 2), PATCH_PX / 2)
CELL = (..., *[slice((PATCH_PX - CELL_PX) // 2, (PATCH_PX + CELL_PX) // 2)] * 2)


def segmentation(study: Study) -> str:
    positives, negatives = shuffled(mitoses(study.fields)), shuffled(lookalikes(study.fields))
    held = round(len(positives) * PAPER_TEST_MITOSES / PAPER_MITOSES)
    held_others = min(round(held * PAPER_TEST_OTHERS / PAPER_TEST_MITOSES), len(negatives) // 2)
    test = positives[:held] + negatives[:held_others]
    rest = _balanced(positives[held:], negatives[held_others:])
    at_random = rest[: round(0.9 * len(rest))], rest[round(0.9 * len(rest)) :]
    val = in_split(positives + negatives, "val")
    training = _balanced(in_split(positives, "train"), in_split(negatives, "train"))
    model = study.default_model("unet")
    default = _segmenter(model.graph("model"), model.card.mpp, model.parameters(UNetParameters).blue_ratio)
    paper = _on_centred_patches(study, "unet-paper", *at_random)
    normed = _on_centred_patches(study, "unet-batch-norm", *at_random, **BATCH_NORM)
    paper_by_patient = _on_centred_patches(study, "unet-paper-by-patient", training, val)
    by_patient = {"Paper's recipe, by patient": paper_by_patient, "`train unet`, by patient": default}
    trials = [
        ("Paper's recipe, random split", "random test", paper, test),
        ("Paper's recipe, random split", "its training", paper, at_random[0][:FIT_EXAMPLES]),
        ("With batch norm, random split", "random test", normed, test),
        ("The same, every cell called non-mitosis", "random test", _never_mitosis(normed), test),
    ]
    drawn = in_split(positives, "test")
    drawn = drawn[np.array([sample.outlines is not None for sample in samples_of(drawn)])]
    for name, segment in by_patient.items():
        trials += [(name, "val", segment, val), (name, "test, mitoses only", segment, drawn)]
    pixel_rows, cell_rows = [PAPER_ROW], []
    for number, (name, where, segment, patches) in enumerate(trials, 1):
        maps, pixels = segment(patches), patches.cut(PATCH_PX)
        truth = true_maps(pixels)
        pixel_rows.append([name, where, *_pixel_cells(maps, truth)])
        mitosis_mass, other_mass = maps[CELL].sum(axis=(2, 3)).T
        cell_rows.append(
            [name, where, *confusion_cells(confusion(mitosis_mass > other_mass, patches.is_mitosis))]
        )
        strips = {} if study.maps_only else {"": pixels[..., :3]}
        for channel, kind in enumerate(("Mitosis", "Non-mitosis")):
            if not (study.maps_only and any(sample.outlines for sample in samples_of(patches))):
                strips[f"{kind}: mask"] = truth[:, channel]
            strips[f"{kind}: map"] = maps[:, channel]
        draw_gallery(study.out / f"masks-{number}.jpg", f"{name}: {where}", strips)
    dices = ["Dice: mitosis", "non-mitosis", "both maps", "higher map wins", "any cell"]
    return (
        table(["Model", "Patches", "Pixel accuracy", "That of empty maps", *dices], pixel_rows)
        + table(["Model", "Patches", *COLUMNS], cell_rows)
        + _outline_table(study, drawn, in_split(positives, "train"), default, paper_by_patient)
    )


def _balanced(positives: Patches, negatives: Patches) -> Patches:
    count = min(len(positives), len(negatives))
    return shuffled(positives[:count] + negatives[:count])


def _on_centred_patches(
    study: Study, name: str, training: Patches, val: Patches, **changes: object
) -> Segment:
    """Train as the paper does, but for `changes`: one patch at a time, no augmentation, no batch norm."""
    settings = PAPER_SETTINGS.model_copy(update=changes)
    settings = settings.model_copy(update={"steps": study.scaled(settings.steps)})
    run = study.run(name)
    network = fit_unet(run, settings, training, val)
    save_curves(run.curves, run.out)
    return _segmenter(predictor(network, run.device), PAPER_MPP, settings.blue_ratio)


def _segmenter(logits: Logits, mpp: float, blue_ratio: bool) -> Segment:
    """A coarser model sees a patch of its own size, and is scored on the paper's patch within it."""
    side_px = round(PATCH_PX * mpp / PAPER_MPP)
    middle = slice((side_px - PATCH_PX) // 2, (side_px + PATCH_PX) // 2)

    def one(patch: Patches) -> Maps:
        seen = cv2.resize(patch.cut(side_px)[0, ..., :3], (PATCH_PX,) * 2, interpolation=cv2.INTER_AREA)
        maps = expit(logits(unet_input(seen[None], with_blue_ratio=blue_ratio))[0])
        return np.array([cv2.resize(each, (side_px,) * 2)[middle, middle] for each in maps])

    return lambda patches: np.array([one(patches[index : index + 1]) for index in range(len(patches))])


def _never_mitosis(segment: Segment) -> Segment:
    """A baseline that finds the same cells and tells none apart."""
    to_second_map = np.array([0, 1], np.float32)[:, None, None]
    return lambda patches: segment(patches).sum(axis=1, keepdims=True) * to_second_map


def _dice(found: Masks, truth: Masks) -> float:
    return float(2 * (found & truth).sum() / (found.sum() + truth.sum()))


def _slic(patches: Pixels, across: int) -> Masks:
    return np.array([slic_mask(patch[..., :3], across=across) for patch in patches])


def _pixel_cells(maps: Maps, truth: Masks) -> list[str]:
    """The last two Dices part the loss: what a network's indecision costs, and what its wrong classes do."""
    found, is_cell = maps >= 0.5, maps.sum(axis=1) >= 0.5
    decided = is_cell[:, None] & (maps == maps.max(axis=1, keepdims=True))
    pairs = [(found[:, 0], truth[:, 0]), (found[:, 1], truth[:, 1]), (found, truth)]
    pairs += [(decided, truth), (is_cell, truth.any(axis=1))]
    dices = [f"{_dice(a, b):.2f}" if b.any() else "–" for a, b in pairs]
    return [f"{100 * (found == truth).mean():.2f}", f"{100 - 100 * truth.mean():.2f}", *dices]


def _outline_table(
    study: Study, drawn: Patches, training: Patches, default: Segment, by_patient: Segment
) -> str:
    pixels = drawn.cut(PATCH_PX)
    rgb, truth, maps = np.ascontiguousarray(pixels[..., :3]), true_maps(pixels)[:, 0], default(drawn)[:, 0]
    examples = training[:SLIC_EXAMPLES].cut(PATCH_PX)
    across = max((3, 5, 7), key=lambda n: _dice(_slic(examples, n)[CELL], true_maps(examples)[:, 0][CELL]))
    methods = {
        "`train unet`: outline": np.array([_outlined(each) for each in maps]),
        "`train unet`: map ≥ 0.5": maps >= 0.5,
        "Paper's U-Net: map ≥ 0.5": by_patient(drawn)[:, 0] >= 0.5,
        f"SLIC, {across}×{across}": _slic(pixels, across),
        "Machine-derived": np.array([derive_masks(patch, CENTRE_PX, mpp=PAPER_MPP) for patch in rgb]),
    }
    data = {} if study.maps_only else {"": rgb, "Drawn": truth}
    draw_gallery(study.out / "outlines.jpg", "Masks of the test set's mitoses", data | methods)
    rows = []
    for name, masks in methods.items():
        cases: defaultdict[str, Tally] = defaultdict(Tally)
        for sample, found, wanted in zip(samples_of(drawn), masks[CELL], truth[CELL], strict=True):
            cases[sample.case].count(shared=(found & wanted).sum(), pixels=found.sum() + wanted.sum())
        dice = estimate(
            list(cases.values()), lambda t: {"dice": ratio(2 * t.counts["shared"], t.counts["pixels"])}
        )
        rows.append([name, with_interval(dice.get("dice")), (~masks[CELL].any(axis=(1, 2))).sum()])
    return table(["Mask", "Dice", f"Empty, of {len(drawn)}"], rows)


def _outlined(mitosis_map: NDArray[np.float32]) -> Masks:
    """Fill the outlines that the detector gives at the centre, whatever their score."""
    figures = find_mitoses(np.ascontiguousarray(mitosis_map), mpp=PAPER_MPP, blur_um=SCORE_BLUR_UM)
    near = np.hypot(*(figures.points_px - CENTRE_PX).T) * PAPER_MPP <= MATCH_UM
    shapes = [
        shapely.Polygon(outline)
        for outline, kept in zip(figures.outlines_px or (), near, strict=True)
        if kept
    ]
    y, x = np.indices(mitosis_map.shape) + 0.5
    return np.asarray(shapely.contains_xy(shapely.union_all(shapes), x, y))
