"""How many of a bed's candidates are true figures, judged by how their scores are spread.

Candidates are a mixture of true figures and look-alikes, whose scores the detector's table describes. Many
weak candidates beside few strong ones mean look-alikes; the reverse means mitoses. No patient follows the
table exactly, so the number of look-alikes and the lean of both kinds' scores are unknown too. The posterior
over all four is worked out on a grid.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from mitostroma.models.detector_errors import DetectorErrors

Floats = NDArray[np.float64]

RATES_PER_MM2 = np.geomspace(0.05, 200, 64)
USUAL_RATE_PER_MM2, RATE_SPREAD = 4.0, 1.2  # a wide log-normal prior
# Standard deviations between patients: of the log of the look-alikes' number, and of each kind's lean, which
# multiplies a band by exp(lean · its logit).
LOOKALIKE_SPREAD, TRUE_LEAN, FALSE_LEAN = 1.0, 0.1, 0.05
LOOKALIKE_STEPS, LEAN_STEPS = np.linspace(-3, 3, 25), np.linspace(-2, 2, 5)  # in standard deviations
MISSED_BELOW_LOGITS = 1.0  # where missed figures lie, under the lowest band
BAND_SHAPE = 50  # each band is off by about a seventh however large the bed: a negative binomial's shape


@dataclass(frozen=True)
class Rates:
    """Equally likely explanations of a bed's candidates, one a row, by rising rate of true figures."""

    true_per_mm2: Floats  # (draws, bands)
    false_per_mm2: Floats
    missed_per_mm2: Floats  # (draws,)

    @property
    def true_shares(self) -> Floats:
        """The chance that a candidate in each band is a mitosis."""
        return self.true_per_mm2 / (self.true_per_mm2 + self.false_per_mm2)


def bands_of(scores: NDArray[np.float32], errors: DetectorErrors) -> NDArray[np.intp]:
    """A score under the lowest band gets −1."""
    return np.searchsorted(np.array(errors.from_scores, np.float32), scores, "right") - 1


def draw_rates(counts: NDArray[np.intp], area_mm2: float, errors: DetectorErrors, draws: int) -> Rates:
    """Take the number of candidates in each band."""
    logits = logit(np.clip(errors.from_scores, 0.01, 0.99))
    shares = np.array([max(1 - sum(errors.true_shares), 0), *errors.true_shares])
    shares = _leaning(shares, np.append(logits[0] - MISSED_BELOW_LOGITS, logits), TRUE_LEAN)
    true = RATES_PER_MM2[:, None, None] * shares / shares.sum(axis=1, keepdims=True)
    false = _leaning(np.array(errors.false_per_mm2), logits - logits[0], FALSE_LEAN)
    false = np.exp(LOOKALIKE_SPREAD * LOOKALIKE_STEPS)[:, None, None] * false
    true, false = true.reshape(-1, len(logits) + 1), false.reshape(-1, len(logits))

    expected = (area_mm2 * true[:, None, 1:]).astype(np.float32) + (area_mm2 * false).astype(np.float32)
    log_odds = np.log(expected) @ counts - np.log(expected + BAND_SHAPE) @ (counts + BAND_SHAPE)
    rate_steps = np.log(RATES_PER_MM2 / USUAL_RATE_PER_MM2) / RATE_SPREAD
    log_odds += _log_prior(rate_steps)[:, None] + _log_prior(LOOKALIKE_STEPS)
    cumulative = np.exp(log_odds - log_odds.max()).cumsum()
    drawn = cumulative.searchsorted((np.arange(draws) + 0.5) / draws * cumulative[-1])
    rows, columns = np.unravel_index(drawn, log_odds.shape)
    return Rates(true[rows, 1:], false[columns], true[rows, 0])


def _leaning(values: Floats, logits: Floats, spread: float) -> Floats:
    return np.asarray(values * np.exp(spread * LEAN_STEPS[:, None] * logits))


def _log_prior(steps: Floats) -> Floats:
    return -(steps[:, None] ** 2 + LEAN_STEPS**2).ravel() / 2
