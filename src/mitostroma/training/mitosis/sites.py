"""The places that the mitosis networks learn from, and crops of them."""

from dataclasses import dataclass, replace
from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.special import expit

from mitostroma.classes import Tissue
from mitostroma.datasets import LOOKALIKE, MITOSIS, NO_EPITHELIUM, TISSUE_OF_LABEL, Sample
from mitostroma.datasets.loading import read_image, read_mask, read_points, resize_labels
from mitostroma.geometry import Points, Rgb
from mitostroma.models.cascade import SCREEN_FIELD_PX, Logits, cut_crops, judge, screen, with_soft_colors
from mitostroma.training.augment import Tones, rescan, restain
from mitostroma.training.mitosis.dirt import recompressed, soiled, transplanted
from mitostroma.training.mitosis.networks import CROP_PX
from mitostroma.training.mitosis.settings import MitosisSettings
from mitostroma.training.run import Run
from mitostroma.training.store import ImageStore, Pixels, Stored, View

MPP = 0.5  # so that 20x and 40x scans both work
CLEAR_UM = 11  # nearer to a mitosis, a nucleus may be its other half
SAME_MITOSIS_UM = 5
OVERSTAINED_SHARE = 0.12
FADED_SHARE = 0.12
DISGUISED_DARK_SHARE, DISGUISED_VARIATION = 0.55, 1.6
DEFOCUSED_SHARE = 0.08
SOILED_SHARE = 0.07  # of negatives get dirt on their centre, and as many of all crops get some beside it
# Most mitoses come from 40x scans and most look-alikes from 20x ones, so JPEG's losses would mean no.
# They also hide chromosomes, and mitoses get them more often so that the count does not fall with them.
RECOMPRESSED_SHARE, RECOMPRESSED_MITOSIS_SHARE, FINE_BELOW_MPP = 0.5, 0.72, 0.35
TRANSPLANTED_SHARE, TWIN_RECOMPRESSED_SHARE = 0.35, 0.4  # of the second crops of a cell
VERIFIED_FROM = 0.2  # the screener's score from which a trained verifier says how hard a mined place is
LOG_ZOOM_OUT = (-0.28, 0.04, 0.42)  # least, likeliest and most: tumors differ this much in their cells
PATCH_UM = 32
FIELD_UM = 500  # the side of what is taken from a whole slide at a time
BENIGN_LABELS = ("normal", "benign", "no_carcinoma", NO_EPITHELIUM)
COARSE_FROM_MPP = 0.65
COARSENED_SHARE = 0.06  # beside coarse negatives, lest a network learn that soft means no
NUCLEI_PER_MM2 = 1000
MOST_PER_IMAGE = 400


class SiteKind(IntEnum):
    FIELD_MITOSIS = 0
    PATCH_MITOSIS = 1
    NOT_MITOSIS = 2  # in a field where every mitosis is marked
    NOT_TUMOR = 3  # in stroma, lymphocytes or debris
    UNMARKED = 4  # where nobody looked for mitoses: a few of these are real
    RIM = 5  # around a patch's mitosis, the only negatives from the labs that the patches come from
    BENIGN = 6  # its fibroblasts, neutrophils and pigment are look-alikes that fields of tumor lack
    LOOKALIKE = 7  # the centre of a patch with that label


# `image` is an index into the run's samples; x and y are in micrometres; `score` is the screener's.
SITE = np.dtype([("image", "i4"), ("x", "f4"), ("y", "f4"), ("kind", "i1"), ("score", "f4")])
Sites = NDArray[np.void]


@dataclass(frozen=True)
class _Image:
    mpp: float
    rgb: Stored
    mask: Stored | None
    mitoses_um: Points


def make_sites(
    image: int, points_um: Points, kind: int | NDArray[np.integer], score: float | NDArray[np.float32]
) -> Sites:
    sites = np.zeros(len(points_um), SITE)
    sites["image"], sites["kind"], sites["score"] = image, kind, score
    sites["x"], sites["y"] = points_um.T
    return sites


class SiteImages:
    """The stored training images, in which sites are found and from which their crops are cut."""

    def __init__(self, run: Run, settings: MitosisSettings) -> None:
        self._run, self._settings = run, settings
        self._store, self._tones = ImageStore(run.scratch), Tones()
        self._has_coarse = False
        self.stored: dict[int, _Image] = {}

    def add(self, index: int) -> Sites:
        """Store an image, and return its marked sites with a random draw of its nuclei."""
        sample = self._run.samples[index]
        mpp = max(sample.mpp, 0.8 * MPP)  # a little finer, so that turning it loses no detail
        rgb = read_image(sample, mpp)
        self._has_coarse |= mpp >= COARSE_FROM_MPP
        self._tones.learn(sample, _without_centre(rgb, mpp) if sample.label == MITOSIS else rgb)
        mitoses_um, lookalikes_um = marks_um(sample, np.array(rgb.shape[1::-1]) * mpp)
        mask = self._store.add(resize_labels(read_mask(sample), rgb.shape)) if sample.mask else None
        self.stored[index] = _Image(mpp, self._store.add(rgb), mask, mitoses_um)
        nuclei_um = _draw_nuclei_um(rgb, mpp, self._run.random("nuclei", index))
        lookalikes_um = lookalikes_um[distances_um(lookalikes_um, mitoses_um) > CLEAR_UM]
        kind_of_lookalikes = SiteKind.NOT_MITOSIS if sample.points else SiteKind.LOOKALIKE
        return np.concatenate(
            [
                make_sites(index, mitoses_um, _kind_of_mitoses(sample), 1),
                make_sites(index, lookalikes_um, kind_of_lookalikes, 0.5),
                self._negatives(index, nuclei_um, np.zeros(len(nuclei_um), np.float32)),
            ]
        )

    def mine(self, index: int, screener: Logits, verifier: Logits | None, floor: float) -> Sites:
        """Return what the screener proposes in an image: mitoses as it centres them, and its mistakes."""
        image = self.stored[index]
        zoom = image.mpp / MPP
        fine = self._store.read(image.rgb)
        rgb = np.asarray(cv2.resize(fine, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC), np.uint8)
        peaks = screen(screener, rgb, floor=floor, centring_px=self._settings.centring_px)
        strongest = np.argsort(-peaks.scores)[:MOST_PER_IMAGE]
        points_um, scores = peaks.points_px[strongest] * MPP, peaks.scores[strongest]
        if verifier and (likely := scores >= VERIFIED_FROM).any():
            crops = cut_crops(rgb, points_um[likely] / MPP, CROP_PX)
            judged = expit(judge(verifier, with_soft_colors(crops, self._settings.color_blur_px)))
            scores[likely] = np.sqrt(judged).clip(VERIFIED_FROM)
        hit = distances_um(points_um, image.mitoses_um) <= SAME_MITOSIS_UM
        kind = _kind_of_mitoses(self._run.samples[index])
        return np.concatenate(
            [make_sites(index, points_um[hit], kind, 1), self._negatives(index, points_um, scores)]
        )

    def screener_batch(self, sites: Sites, random: np.random.Generator) -> tuple[Pixels, NDArray[np.float64]]:
        """A mitosis counts fully within 2 µm of a cell and not at all from 6 µm, so peaks are precise."""
        positive = sites["kind"] <= SiteKind.PATCH_MITOSIS
        shifts_px = random.normal(0, 1, (len(sites), 2)) * np.where(positive, 4.5, 2.5)[:, None]
        targets = positive * ((12 - np.hypot(*shifts_px.T)) / 8).clip(0, 1)
        shifted = zip(sites, shifts_px, strict=True)
        crops = [self._crop(site, SCREEN_FIELD_PX, shift, random) for site, shift in shifted]
        return np.stack(crops), targets

    def judges_batch(
        self, sites: Sites, random: np.random.Generator, *, disguised_share: float, spoiled_from: int = 0
    ) -> Pixels:
        crops = np.empty((len(sites), CROP_PX, CROP_PX, 3), np.uint8)
        for crop, site in zip(crops, sites, strict=True):
            shift_px, is_disguised = random.normal(0, 1.3, 2), random.random() < disguised_share
            crop[:] = self._crop(site, CROP_PX, shift_px, random, is_disguised=is_disguised)
        hosts = crops[sites["kind"] > SiteKind.PATCH_MITOSIS]
        for crop in crops[spoiled_from:] if spoiled_from else ():
            if len(hosts) and random.random() < TRANSPLANTED_SHARE:
                crop[:] = transplanted(crop, random.choice(hosts), random)
            elif random.random() < TWIN_RECOMPRESSED_SHARE:
                crop[:] = recompressed(crop, random)
        return with_soft_colors(crops, self._settings.color_blur_px)

    def _crop(
        self,
        site: np.void,
        side_px: int,
        shift_px: NDArray[np.float64],
        random: np.random.Generator,
        *,
        is_disguised: bool = False,
    ) -> Rgb:
        """A disguised crop is stained far from how any lab in the data stains, and mostly darker."""
        image, sample = self.stored[site["image"]], self._run.samples[site["image"]]
        zoom_out = MPP / image.mpp * np.exp(random.triangular(*LOG_ZOOM_OUT))
        x_px, y_px = np.array([site["x"], site["y"]]) / image.mpp + shift_px * zoom_out
        view = View(x_px, y_px, side_px, zoom_out, random.uniform(0, 360), random.random() < 0.5)
        is_patch = random.random() < 0.5
        rgb = self._as_patch(image, view, random) if is_patch else self._store.crop(image.rgb, view)
        if self._has_coarse and image.mpp < COARSE_FROM_MPP and random.random() < COARSENED_SHARE:
            half = cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
            rgb = np.asarray(cv2.resize(half, (side_px, side_px), interpolation=cv2.INTER_CUBIC), np.uint8)
        # In a thick or overstained section every nucleus is as dark as a mitosis is elsewhere.
        hematoxylin = random.uniform(1.2, 1.9) if random.random() < OVERSTAINED_SHARE else 1
        if random.random() < FADED_SHARE:
            hematoxylin = random.uniform(0.45, 0.85)
        if is_disguised and random.random() < DISGUISED_DARK_SHARE:
            hematoxylin = random.uniform(1.2, 2.2)
        variation = self._settings.stain_variation * (DISGUISED_VARIATION if is_disguised else 1)
        densities = self._tones.densities(sample, random)
        rgb = restain(rgb, densities, random, variation, hematoxylin=hematoxylin)
        chance, is_mitosis = random.random(), site["kind"] <= SiteKind.PATCH_MITOSIS
        if chance < SOILED_SHARE * (1 if is_mitosis else 2):
            rgb = soiled(rgb, random, is_aside=chance < SOILED_SHARE)
        rgb = rescan(rgb, random, max_blur_px=1.7 if random.random() < DEFOCUSED_SHARE else 0.85)
        share = RECOMPRESSED_MITOSIS_SHARE if is_mitosis else RECOMPRESSED_SHARE
        return recompressed(rgb, random) if sample.mpp < FINE_BELOW_MPP and random.random() < share else rgb

    def _as_patch(self, image: _Image, view: View, random: np.random.Generator) -> Rgb:
        """A patch's crops are mirrored at its edge. Unless all crops may be, that gives them away."""
        size_px = image.rgb.size_px
        centre_px = np.array([view.x_px, view.y_px]).clip(0, size_px - 1)
        beyond_um = random.uniform(3, 14, 2) if random.random() < 0.4 else PATCH_UM / 2
        left, top = (centre_px - PATCH_UM / 2 / image.mpp).clip(0).astype(int)
        right, bottom = np.minimum(centre_px + beyond_um / image.mpp + 1, size_px).astype(int)
        pixels = self._store.read(image.rgb, top, bottom)[:, left:right]
        return replace(view, x_px=view.x_px - left).cut(pixels, top_px=top)

    def _negatives(self, index: int, points_um: Points, scores: NDArray[np.float32]) -> Sites:
        image, sample = self.stored[index], self._run.samples[index]
        kept = distances_um(points_um, image.mitoses_um) > CLEAR_UM
        kept &= ((points_um > 0) & (points_um < image.rgb.size_px * image.mpp)).all(axis=1)
        points_um, scores = points_um[kept], scores[kept]
        if sample.label in (MITOSIS, LOOKALIKE):
            return make_sites(index, points_um, SiteKind.RIM, scores)
        if is_benign(sample):
            return make_sites(index, points_um, SiteKind.BENIGN, scores)
        tissue = np.full(len(points_um), TISSUE_OF_LABEL.get(sample.label or "", Tissue.NONE), np.uint8)
        usable = np.ones(len(points_um), bool)
        if image.mask:
            columns, rows = (points_um / image.mpp).astype(int).T
            tissue = self._store.read(image.mask)[rows, columns, 0]
            usable = tissue != Tissue.NONE  # nobody has looked outside the annotated regions
        if sample.points:
            return make_sites(index, points_um, SiteKind.NOT_MITOSIS, scores)[usable]
        # The mitoses of epithelium are unmarked here, and would teach that this lab has none.
        usable &= tissue != Tissue.EPITHELIUM
        kinds = np.where(tissue >= Tissue.STROMA, SiteKind.NOT_TUMOR, SiteKind.UNMARKED)
        return make_sites(index, points_um, kinds, scores)[usable]


def _kind_of_mitoses(sample: Sample) -> SiteKind:
    return SiteKind.FIELD_MITOSIS if sample.points else SiteKind.PATCH_MITOSIS


def is_benign(sample: Sample) -> bool:
    return sample.label in BENIGN_LABELS and not sample.points


def _without_centre(rgb: Rgb, mpp: float) -> Rgb:
    """Black out a patch's mitosis, which would pass for the tone of that case's nuclei."""
    centre_px = rgb.shape[1] // 2, rgb.shape[0] // 2
    return np.asarray(cv2.circle(rgb.copy(), centre_px, round(7 / mpp), (0, 0, 0), cv2.FILLED))


def marks_um(sample: Sample, size_um: NDArray[np.float64]) -> tuple[Points, Points]:
    if sample.points:
        mitoses_px, lookalikes_px = read_points(sample)
        return mitoses_px * sample.mpp, lookalikes_px * sample.mpp
    centre, none = size_um[None] / 2, np.zeros((0, 2))
    return centre if sample.label == MITOSIS else none, centre if sample.label == LOOKALIKE else none


def distances_um(points_um: Points, mitoses_um: Points) -> NDArray[np.float64]:
    return np.asarray(KDTree(mitoses_um).query(points_um)[0])


def _draw_nuclei_um(rgb: Rgb, mpp: float, random: np.random.Generator) -> Points:
    """Draw places at random, most of them dark: negatives for a screener that cannot mine yet."""
    height, width = rgb.shape[:2]
    count = min(int(np.ceil(NUCLEI_PER_MM2 * height * width * mpp**2 / 1e6)), MOST_PER_IMAGE // 4)
    places = random.integers(0, (width, height), (count, 12, 2))
    red = rgb[places[..., 1], places[..., 0], 0]
    chosen = np.where(random.random(count) < 0.8, red.argmin(axis=1), 0)
    return (places[np.arange(count), chosen] + 0.5) * mpp
