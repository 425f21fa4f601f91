"""From sites to the crops that each network of the cascade learns from."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from mitostroma.models.cascade import SCREEN_FIELD_PX, with_soft_colors
from mitostroma.training.loop import as_batch
from mitostroma.training.mitosis.examples import Examples, Kind, Sites
from mitostroma.training.mitosis.networks import CROP_PX
from mitostroma.training.mitosis.sampler import Sampler

DRAWS_PER_DISGUISE = 12  # about half of them are plain enough to try
PLAIN_BELOW = 0.3  # the belief in a site that is surely no unmarked mitosis

Crops = NDArray[np.uint8]


def screener_batch(
    examples: Examples, sites: Sites, random: np.random.Generator
) -> tuple[Crops, NDArray[np.float64]]:
    """A mitosis counts fully within 2 µm of a cell and not at all from 6 µm, which makes peaks precise."""
    positive = sites["kind"] <= Kind.PATCH_MITOSIS
    shifts_px = random.normal(0, 1, (len(sites), 2)) * np.where(positive, 4.5, 2.5)[:, None]
    targets = positive * ((12 - np.hypot(*shifts_px.T)) / 8).clip(0, 1)
    crops = [
        examples.crop(site, SCREEN_FIELD_PX, shift, random)
        for site, shift in zip(sites, shifts_px, strict=True)
    ]
    return np.stack(crops), targets


def judges_crops(
    examples: Examples, sites: Sites, random: np.random.Generator, *, disguised_share: float
) -> Crops:
    crops = [
        examples.crop(
            site, CROP_PX, random.normal(0, 1.3, 2), random, is_disguised=random.random() < disguised_share
        )
        for site in sites
    ]
    return with_soft_colors(
        np.array(crops, np.uint8).reshape(-1, CROP_PX, CROP_PX, 3), examples.color_blur_px
    )


def best_disguises(
    examples: Examples, sampler: Sampler, verifier: nn.Module, count: int, random: np.random.Generator
) -> tuple[Sites, Crops]:
    """Disguise plain nuclei, and return those that fool the verifier most.

    Mitoses come from hundreds of cases and look-alikes from a few labs, so an unknown stain would mean yes.
    """
    drawn = sampler.draw(DRAWS_PER_DISGUISE * count, random)
    sites = sampler.sites[drawn]
    sites = sites[(sites["kind"] > Kind.PATCH_MITOSIS) & (sampler.belief[drawn].cpu().numpy() < PLAIN_BELOW)]
    crops = judges_crops(examples, sites, random, disguised_share=1)
    with torch.no_grad():
        best = verifier(as_batch(crops, sampler.belief.device)).argsort(descending=True)[:count].cpu().numpy()
    return sites[best], crops[best]
