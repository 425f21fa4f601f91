"""Which sites go into a batch: a fixed share of each kind, and hard ones more often than easy ones."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from mitostroma.training.mitosis.sites import SiteKind, Sites

EASY_WEIGHT = 0.008
EASY_MITOSIS_WEIGHT = 0.3
# What keeps looking like a mitosis here may well be one, since even marked fields lack some marks.
DOUBTED = SiteKind.NOT_MITOSIS, SiteKind.UNMARKED, SiteKind.RIM
DOUBTED_BELIEFS, LEAST_TRUST = (0.3, 0.6), 0.02  # from the one to the other, trust falls from 1 to this
COHORT_POWER = -0.35  # of its number of sites: a small lab is seen often, but not learnt by heart
FULL_SHARE_FROM = 200  # sites; a kind with fewer would be learnt by heart


class SiteSampler(nn.Module):
    """A module, so that a checkpoint holds what it has learnt about each site."""

    belief: Tensor  # the network's running probability that each site is a mitosis

    def __init__(self, sites: Sites, shares: dict[SiteKind, float], cohorts: NDArray[np.intp]) -> None:
        """`cohorts` numbers each site's, and is negative for a site that is not to be drawn."""
        super().__init__()
        self.sites = sites
        self.register_buffer("belief", torch.from_numpy(sites["score"] ** 2 / 2))
        self._members = {kind: np.flatnonzero((cohorts >= 0) & (sites["kind"] == kind)) for kind in shares}
        self._rarity = np.ones(len(sites), np.float32)
        for members in self._members.values():
            self._rarity[members] = np.bincount(cohorts[members])[cohorts[members]] ** COHORT_POWER
        odds = np.array(
            [shares[kind] * min(len(self._members[kind]) / FULL_SHARE_FROM, 1) for kind in shares]
        )
        positive = np.array([kind <= SiteKind.PATCH_MITOSIS for kind in shares])
        wanted = np.array(list(shares.values()))
        for side in (positive, ~positive):  # a missing kind leaves its share to its own side
            odds[side] *= wanted[side].sum() / max(odds[side].sum(), 1e-9)
        self._odds = odds / odds.sum()

    def draw(self, count: int, random: np.random.Generator) -> NDArray[np.intp]:
        belief = self.belief.cpu().numpy()
        drawn = []
        for (kind, members), number in zip(
            self._members.items(), random.multinomial(count, self._odds), strict=True
        ):
            if number:
                cumulative = (_weights(kind, belief[members]) * self._rarity[members]).cumsum(dtype=float)
                drawn.append(members[cumulative.searchsorted(random.random(number) * cumulative[-1])])
        return np.concatenate(drawn)

    def learn(self, drawn: NDArray[np.intp], logits: Tensor) -> None:
        self.belief[drawn] = (self.belief[drawn] + logits.detach().sigmoid()) / 2


def _weights(kind: SiteKind, belief: NDArray[np.float32]) -> NDArray[np.float32]:
    if kind <= SiteKind.PATCH_MITOSIS:
        return np.asarray(EASY_MITOSIS_WEIGHT + np.minimum(1 - belief, 0.5), np.float32)
    weights = EASY_WEIGHT + np.minimum(belief, 0.6)
    if kind in DOUBTED:
        weights *= np.interp(belief, DOUBTED_BELIEFS, (1, LEAST_TRUST))
    return np.asarray(weights, np.float32)
